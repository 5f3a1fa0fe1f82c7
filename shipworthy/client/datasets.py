"""Datasets and their items."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypedDict

from shipworthy.client.transport import Editable, Resource, path


class Dataset(Editable):
    name: str
    item_schema: Any
    items: int
    version: int | None
    changed: bool
    created_at: str


class DatasetVersion(TypedDict):
    version: int
    items: int
    created_at: str


class Item(Editable):
    id: int
    key: str | None
    input: Any
    expected: Any
    metadata: Any


class Imported(TypedDict):
    imported: int
    with_expected: int
    added: int
    updated: int
    unchanged: int
    skipped: int
    format: str
    shape: str
    ignored_keys: list[str]
    notes: list[str]


class Datasets(Resource):
    def create(self, name: str, item_schema: Any = None) -> Dataset:
        return self._call(Dataset, "POST", "/datasets", {"name": name, "item_schema": item_schema})

    def get(self, name: str) -> Dataset:
        return self._call(Dataset, "GET", path("datasets", name))

    def change(self, name: str, *, etag: str | None = None, **changes: Any) -> Dataset:
        """`changes` is `item_schema`."""
        return self._call(Dataset, "PATCH", path("datasets", name), changes, etag=etag)

    def import_file(
        self, name: str, file: str | os.PathLike[str], columns: Mapping[str, Any] | None = None, **options: Any
    ) -> Imported:
        """All of the file's rows or none. `options` are `sheet`, `header` and `preview`."""
        route, mapping = path("datasets", name, "import"), json.dumps(columns) if columns else None
        imported: Imported = self._http.upload(route, file, columns=mapping, **options)
        return imported

    def export(self, name: str, version: int | None = None) -> Iterator[bytes]:
        """Lines of JSONL, of the draft or a published version."""
        with self._http.open("GET", path("datasets", name, "export"), version=version) as response:
            yield from response

    def items(self, name: str, version: int | None = None) -> Iterator[Item]:
        return self._http.pages(path("datasets", name, "items"), version=version)

    def item(self, name: str, item_id: int) -> Item:
        return self._call(Item, "GET", path("datasets", name, "items", item_id))

    def add_items(self, name: str, items: Sequence[Mapping[str, Any]]) -> list[int]:
        return list(self._http.request("POST", path("datasets", name, "items"), {"items": items})["ids"])

    def change_item(self, name: str, item_id: int, *, etag: str | None = None, **changes: Any) -> Item:
        return self._call(Item, "PATCH", path("datasets", name, "items", item_id), changes, etag=etag)

    def remove_item(self, name: str, item_id: int, *, etag: str | None = None) -> None:
        self._http.request("DELETE", path("datasets", name, "items", item_id), etag=etag)

    def publish(self, name: str) -> DatasetVersion:
        return self._call(DatasetVersion, "POST", path("datasets", name, "publish"), safe=True)

    def list(self) -> Iterator[Dataset]:
        return self._http.pages("/datasets")
