"""`--eval`, `--item` and `--failed`: which part of an eval file one command runs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from shipworthy.client import Client
from shipworthy.client.transport import path
from shipworthy.errors import ShipworthyError
from shipworthy.evalfile.loader import EvalFile

if TYPE_CHECKING:
    from shipworthy.client import schemas

# What `--eval` calls the file's conversation tests, as the reports do.
TESTS = "tests"


@dataclass(frozen=True)
class Plan:
    # By its place in the file, each eval to run with the ids of its items. None stands for all.
    evals: dict[int, list[int] | None]
    has_tests: bool
    tests: list[int] | None = None
    is_whole: bool = True


@dataclass(frozen=True)
class Only:
    """By default, nothing is left out."""

    evals: Sequence[str] = ()
    items: Sequence[str] = ()
    failed: bool = False

    def __bool__(self) -> bool:
        return bool(self.evals or self.items or self.failed)

    def check(self, file: EvalFile) -> None:
        """Refuses what can be seen to be wrong before anything is started."""
        if self.items and self.failed:
            raise ShipworthyError("--item and --failed each choose the items; give one of them.")
        known = [part.name for part in file.spec.evals] + [TESTS] * bool(file.spec.tests)
        if unknown := [name for name in self.evals if name not in known]:
            raise ShipworthyError(f"--eval: the file has no {unknown[0]!r}; it has: {', '.join(known)}.")

    def plan(self, client: Client, file: EvalFile, applied: schemas.Applied) -> Plan:
        places = [at for at, part in enumerate(file.spec.evals) if not self.evals or part.name in self.evals]
        has_tests = bool(applied["tests"]) and (not self.evals or TESTS in self.evals)
        if not (self.items or self.failed):
            return Plan(dict.fromkeys(places), has_tests, is_whole=not self)
        stored = {at: applied["evals"][at]["name"] for at in places}
        body = {"evals": list(stored.values()), "tests": has_tests, "items": list(self.items), "failed": self.failed}
        route = path("snapshots", applied["snapshot"], "selection")
        found: schemas.Selected = client.http.request("POST", route, body, safe=True)
        evals = {at: found["evals"][name] or None for at, name in stored.items() if found["evals"][name]}
        return Plan(evals, bool(found["tests"]), found["tests"], is_whole=False)
