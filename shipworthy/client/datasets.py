"""Datasets, their items and files, and the production runs that are collected for them."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from shipworthy.client.catalog import Catalog
from shipworthy.client.transport import Resource, path

if TYPE_CHECKING:
    from shipworthy.client import schemas


class Datasets(Catalog["schemas.DatasetView"]):
    _route = "datasets"

    def create(self, name: str, item_schema: Any = None) -> schemas.DatasetView:
        return self._post("datasets", body={"name": name, "item_schema": item_schema})

    def change(self, name: str, *, etag: str | None = None, **changes: Any) -> schemas.DatasetView:
        """`changes` is `item_schema`."""
        return self._patch("datasets", name, body=changes, etag=etag)

    def import_file(
        self, name: str, file: str | os.PathLike[str], columns: Mapping[str, Any] | None = None, **options: Any
    ) -> schemas.ImportResult:
        """Adds all of the file's rows or none.

        `options` are `sheet`, `header`, `header_row`, `encoding`, `separator`, `preview`, `strict`, `replace` and
        `skip_duplicates`.
        """
        mapping = json.dumps(columns) if columns else None
        return self._http.upload(path("datasets", name, "import"), file, columns=mapping, **options)

    def imports(self, name: str) -> Iterator[schemas.ImportView]:
        """Newest first."""
        return self._list("datasets", name, "imports")

    def undo_import(self, name: str, import_id: int) -> schemas.UndoneImport:
        """Removes what it added and restores what it updated, except for items that were edited since."""
        return self._post("datasets", name, "imports", import_id, "undo")

    def export(self, name: str, version: int | None = None) -> Iterator[bytes]:
        """Lines of JSONL, of the draft or a published version."""
        with self._http.open("GET", path("datasets", name, "export"), version=version) as response:
            yield from response

    def items(self, name: str, version: int | None = None, **filters: Any) -> Iterator[schemas.ItemView]:
        """`filters` are `q`, which searches their text, and `metadata`: `"KEY=VALUE"` or a list of those."""
        return self._list("datasets", name, "items", version=version, **filters)

    def item_source(self, name: str, item_id: int) -> schemas.ItemSource:
        """The run that an item was made from; an ApiError of status 404 if there is none."""
        return self._get("datasets", name, "items", item_id, "source")

    def item(self, name: str, item_id: int) -> schemas.ItemView:
        return self._get("datasets", name, "items", item_id)

    def add_items(self, name: str, items: Sequence[Mapping[str, Any]]) -> list[int]:
        return list(self._post("datasets", name, "items", body={"items": items})["ids"])

    def change_item(self, name: str, item_id: int, *, etag: str | None = None, **changes: Any) -> schemas.ItemView:
        return self._patch("datasets", name, "items", item_id, body=changes, etag=etag)

    def remove_item(self, name: str, item_id: int, *, etag: str | None = None) -> None:
        self._delete("datasets", name, "items", item_id, etag=etag)

    def remove_items(self, name: str, ids: Sequence[int]) -> schemas.DatasetView:
        """Removes all of them from the draft, or none."""
        return self._post("datasets", name, "remove-items", body={"ids": list(ids)})

    def misfits(self, name: str) -> Iterator[schemas.Misfit]:
        """The items of the draft that do not fit the item schema."""
        cursor = None
        while True:
            page = self._get("datasets", name, "fit", cursor=cursor)
            yield from page["needs_fix"]
            if (cursor := page["next"]) is None:
                return

    def propose_schema(self, name: str) -> Any:
        """An item schema that all items of the draft fit. Nothing is saved."""
        return self._get("datasets", name, "proposed-schema")["item_schema"]

    def publish(self, name: str) -> schemas.DatasetVersionView:
        return self._post("datasets", name, "publish", safe=True)


class Files(Resource):
    def upload(self, file: str | os.PathLike[str]) -> schemas.FileView:
        return self._http.upload("/files", file)

    def add_document(self, dataset: str, file: str | os.PathLike[str], field: str = "file_id") -> schemas.ItemView:
        """Upload it, and add an item whose input holds its id under `field`."""
        return self._http.upload(path("datasets", dataset, "documents"), file, field=field)

    def get(self, file_id: str) -> schemas.FileView:
        return self._get("files", file_id)

    def download(self, file_id: str, target: str | os.PathLike[str]) -> None:
        self._http.download(path("files", file_id, "content"), target)

    def remove(self, file_id: str) -> None:
        self._delete("files", file_id)

    def list(self) -> Iterator[schemas.FileView]:
        return self._list("files")


class Collecting(Resource):
    def add_run(self, dataset: str, run_id: str, **edits: Any) -> schemas.ItemView:
        """`edits` replace the run's `input`, `expected` or `metadata`."""
        return self._post("datasets", dataset, "runs", body={"run": run_id, **edits})

    def set_rule(self, dataset: str, agent: str, *, etag: str | None = None, **rule: Any) -> schemas.CollectRuleView:
        """`rule` takes `capability`, `when`, `score`, `below` and `to` (candidates, draft)."""
        return self._put("datasets", dataset, "collect-rule", body={"agent": agent, **rule}, etag=etag)

    def rule(self, dataset: str) -> schemas.CollectRuleView:
        return self._get("datasets", dataset, "collect-rule")

    def remove_rule(self, dataset: str, *, etag: str | None = None) -> None:
        self._delete("datasets", dataset, "collect-rule", safe=True, etag=etag)

    def candidates(self, dataset: str) -> Iterator[schemas.CandidateView]:
        return self._list("datasets", dataset, "candidates")

    def accept(self, dataset: str, candidate: int, **edits: Any) -> schemas.ItemView:
        return self._post("datasets", dataset, "candidates", candidate, "accept", body=edits)

    def reject(self, dataset: str, candidate: int) -> None:
        self._post("datasets", dataset, "candidates", candidate, "reject")
