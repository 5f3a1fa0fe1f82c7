"""Files, and documents as a dataset's items."""

import os
from collections.abc import Iterator
from typing import TypedDict

from shipworthy.client.datasets import Item
from shipworthy.client.transport import Resource, path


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
