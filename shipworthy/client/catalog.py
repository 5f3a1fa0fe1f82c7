"""What agents, evals, datasets, evaluators and models can all do."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar, Generic, TypeVar

from shipworthy.client.transport import Resource

if TYPE_CHECKING:
    from shipworthy.client import schemas

View = TypeVar("View")


class Catalog(Resource, Generic[View]):
    _route: ClassVar[str]

    def get(self, name: str) -> View:
        return self._get(self._route, name)

    def rename(self, name: str, new_name: str) -> View:
        """It still answers to its former name, and keeps its results and baselines."""
        return self._post(self._route, name, "rename", body={"name": new_name})

    def archive(self, name: str) -> View:
        """Leave it out of lists. What uses it goes on working, but for its schedules."""
        return self._post(self._route, name, "archive", safe=True)

    def restore(self, name: str) -> View:
        return self._post(self._route, name, "restore", safe=True)

    def dependents(self, name: str) -> schemas.Dependents:
        """What keeps it from being deleted, and what a deletion would erase and keep."""
        return self._get(self._route, name, "dependents")

    def delete(self, name: str, *, etag: str | None = None) -> None:
        """Refused while anything depends on it. Past results stay."""
        self._delete(self._route, name, etag=etag)

    def list(self, *, archived: bool = False) -> Iterator[View]:
        return self._list(self._route, archived=archived or None)
