"""Datasets, their items and files, and the production runs that are collected for them."""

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


class File(TypedDict):
    id: str
    filename: str
    size: int
    created_at: str


class Files(Resource):
    def upload(self, file: str | os.PathLike[str]) -> File:
        stored: File = self._http.upload("/files", file)
        return stored

    def add_document(self, dataset: str, file: str | os.PathLike[str], field: str = "file_id") -> Item:
        """Upload it, and add an item whose input holds its id under `field`."""
        item: Item = self._http.upload(path("datasets", dataset, "documents"), file, field=field)
        return item

    def get(self, file_id: str) -> File:
        return self._call(File, "GET", path("files", file_id))

    def download(self, file_id: str, target: str | os.PathLike[str]) -> None:
        self._http.download(path("files", file_id, "content"), target)

    def remove(self, file_id: str) -> None:
        self._http.request("DELETE", path("files", file_id))

    def list(self) -> Iterator[File]:
        return self._http.pages("/files")


class CollectRule(Editable):
    agent: str
    capability: str
    when: str
    to: str


class CollectedRun(TypedDict):
    id: int
    run: str
    input: Any
    expected: Any
    metadata: Any
    recorded_holds: list[dict[str, Any]]
    tools: list[dict[str, Any]]
    problems: list[str]
    created_at: str


class Collecting(Resource):
    def add_run(self, dataset: str, run_id: str, **edits: Any) -> Item:
        """`edits` replace the run's `input`, `expected` or `metadata`."""
        return self._call(Item, "POST", path("datasets", dataset, "runs"), {"run": run_id, **edits})

    def set_rule(self, dataset: str, agent: str, *, etag: str | None = None, **rule: str) -> CollectRule:
        """`rule` takes `capability`, `when` (decided, edited) and `to` (candidates, draft)."""
        return self._call(
            CollectRule, "PUT", path("datasets", dataset, "collect-rule"), {"agent": agent, **rule}, etag=etag
        )

    def rule(self, dataset: str) -> CollectRule:
        return self._call(CollectRule, "GET", path("datasets", dataset, "collect-rule"))

    def remove_rule(self, dataset: str, *, etag: str | None = None) -> None:
        self._http.request("DELETE", path("datasets", dataset, "collect-rule"), safe=True, etag=etag)

    def candidates(self, dataset: str) -> Iterator[CollectedRun]:
        return self._http.pages(path("datasets", dataset, "candidates"))

    def accept(self, dataset: str, candidate: int, **edits: Any) -> Item:
        return self._call(Item, "POST", path("datasets", dataset, "candidates", candidate, "accept"), edits)

    def reject(self, dataset: str, candidate: int) -> None:
        self._http.request("POST", path("datasets", dataset, "candidates", candidate, "reject"))
