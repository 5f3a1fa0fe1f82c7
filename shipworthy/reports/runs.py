"""An experiment's runs, for reports that go through them more than once and must not hold them all."""

from __future__ import annotations

import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import IO, TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shipworthy.client import schemas

IN_MEMORY_BYTES = 16 * 2**20
_REPORTED = ("id", "item_id", "item_key", "outcome", "duration", "error", "hold", "scores", "transcript", "simulation")


def first_refused(run: schemas.RunView) -> list[dict[str, Any]]:
    """The first of its tool calls that was refused, if any."""
    return [call for call in run["tool_calls"] if "divergence" in call][:1]


class Runs:
    """Going through it gives the runs without their outputs, and with their inputs as `shorten` gives them.

    They are fetched when they are first needed, and kept in a temporary file once they are many.
    """

    def __init__(self, fetch: Callable[[], Iterable[schemas.RunView]], shorten: Callable[[Any], str]) -> None:
        self._fetch, self._shorten = fetch, shorten
        self._kept: IO[bytes] | None = None
        self._count = 0

    def in_full(self) -> Iterator[schemas.RunView]:
        """With all their content, from the server."""
        if self._kept is not None:
            yield from self._fetch()
            return
        kept, count = tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES), 0  # noqa: SIM115
        weakref.finalize(self, kept.close)
        for run in self._fetch():
            reported = {name: run.get(name) for name in _REPORTED} | {"tool_calls": first_refused(run)}
            kept.write(pickle.dumps(reported | {"input": self._shorten(run["input"])}))
            count += 1
            yield run
        self._kept, self._count = kept, count

    def __iter__(self) -> Iterator[schemas.RunView]:
        if self._kept is None:
            for _ in self.in_full():
                pass
        assert self._kept is not None
        offset = 0
        for _ in range(self._count):
            self._kept.seek(offset)
            run, offset = pickle.load(self._kept), self._kept.tell()
            yield run
