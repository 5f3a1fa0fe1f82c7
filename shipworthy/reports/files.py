"""The files that a run writes its reports to, and the JSON report, which a later run can read as its baseline."""

from __future__ import annotations

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from shipworthy.errors import ShipworthyError
from shipworthy.reports.junit import write_junit
from shipworthy.reports.markdown import as_markdown
from shipworthy.reports.results import Result, SavedReport, overall

if TYPE_CHECKING:
    from shipworthy.client import schemas

_OPENING = '{"shipworthy_report": 1, '
_VERDICT = re.compile(rb'\{\s*(?:"shipworthy_report": 1,\s*)?"verdict": ("\w+")')
# To JSON it is a space, and no text in the report holds one. So a reader of baselines can skip the runs unparsed.
_AROUND_RUNS = "\t"
_READ_BYTES = 2**20


@dataclass(frozen=True)
class ReportFiles:
    json: Path | None
    junit: Path | None
    markdown: Path | None
    step_summary: Path | None

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.json, self.junit, self.markdown, self.step_summary) if path]

    def prepare(self) -> None:
        """Opens each file now, so that one that cannot be written fails before anything is spent."""
        for path in self.paths:
            path.parent.mkdir(parents=True, exist_ok=True)
            # An older verdict must not outlast a run that breaks off. An older JSON report may be the baseline.
            if path.exists() or path != self.json:
                path.open("w" if path in (self.junit, self.markdown) else "a").close()
        if self.json and self.json.is_file():
            _withdraw_verdict(self.json)

    def write(self, results: list[Result], promotion: schemas.GateCheck | None, kept: SavedReport) -> None:
        if self.json:
            with _when_whole(self.json) as file:
                write_json(file, results, kept)
        if self.junit:
            with self.junit.open("w", encoding="utf-8") as file:
                write_junit(file, results, promotion)
        if self.markdown:
            self.markdown.write_text(as_markdown(results, promotion), encoding="utf-8")
        if self.step_summary:
            with self.step_summary.open("a", encoding="utf-8") as summary:
                summary.write(f"\n{as_markdown(results, promotion)}")


def _withdraw_verdict(path: Path) -> None:
    """Writes null over an older report's verdict. Nothing else moves, so it still serves as a baseline."""
    with path.open("r+b") as file:
        if found := _VERDICT.match(file.read(_READ_BYTES)):
            file.seek(found.start(1))
            file.write(b"null".ljust(len(found[1])))


@contextmanager
def _when_whole(path: Path) -> Iterator[IO[str]]:
    """The file may hold the baseline, so it changes only once all that is to be in it has come from the server."""
    with tempfile.TemporaryFile("w+", encoding="utf-8", dir=path.parent if _is_own(path) else None) as draft:
        yield draft
        draft.seek(0)
        with path.open("w", encoding="utf-8") as file:
            shutil.copyfileobj(draft, file)


def _is_own(path: Path) -> bool:
    """Whether a draft can lie beside it. The system's folder for such files may be kept in memory."""
    return os.access(path.parent, os.W_OK) and (path.is_file() or not path.exists()) and not path.is_symlink()


def write_json(file: IO[str], results: list[Result], kept: SavedReport) -> None:
    """One line, a run at a time. For an eval whose run cannot be a baseline, it holds the `kept` one."""
    file.write(f'{_OPENING}"verdict": {json.dumps(overall(results))}, "evals": [')
    for number, result in enumerate(results):
        file.write(f'{", " if number else ""}{json.dumps(_without_runs(result))[:-1]}, "runs": [{_AROUND_RUNS}')
        for place, run in enumerate(result.runs.in_full()):
            file.write(f"{', ' if place else ''}{json.dumps(run)}")
        file.write(f"{_AROUND_RUNS}]}}")
    replaced = {result.name for result in results if result.as_baseline}
    baselines = json.dumps({name: baseline for name, baseline in kept.baselines.items() if name not in replaced})
    print(f'], "kept_tests": {json.dumps(kept.tests)}, "kept_baselines": {baselines}}}', file=file, flush=True)


def _without_runs(result: Result) -> dict[str, Any]:
    return {
        "name": result.name,
        **result.experiment,
        "verdict": result.verdict,
        "checks": result.checks,
        "comparison": result.comparison,
        "broken_items": result.regression["broken"] if result.regression else [],
        "failures": result.failures,
        "url": result.url,
        **({"tests": result.test_run["tests"]} if result.test_run else {"as_baseline": result.as_baseline}),
    }


def _read_without_runs(path: Path) -> Any:
    """A report that another program has laid out anew is read whole."""
    with path.open("rb") as file:
        kept, in_runs = [file.read(len(_OPENING))], False
        if kept[0] != _OPENING.encode():
            return json.loads(kept[0] + file.read())
        while chunk := file.read(_READ_BYTES):
            pieces = chunk.split(_AROUND_RUNS.encode())
            kept += pieces[in_runs::2]
            in_runs ^= len(pieces) % 2 == 0
    return json.loads(b"".join(kept))


def _is_barred(saved: dict[str, Any]) -> bool:
    """A report that has no `barred` hands on its run whatever the verdict."""
    return bool(saved.get("barred", (saved["comparison"] or {}).get("verdict") == "worse"))


def saved_in(path: Path, *, accept: bool = False) -> SavedReport:
    """With `accept`, the run to come makes up for any baseline that the report lacks."""
    try:
        report = _read_without_runs(path)
        evals = [each for each in report["evals"] if "tests" not in each]
        found = dict(report.get("kept_baselines", {}))
        found |= {
            each["name"]: None if _is_barred(each) else each["as_baseline"] for each in evals if each["as_baseline"]
        }
        saved = SavedReport(found, list(map(str, report.get("kept_tests", ()))))
        is_trial = any(
            (each["sample"] or each["override"] or each.get("selection")) and each["name"] not in found
            for each in evals
        )
    except OSError as error:
        raise ShipworthyError(f"--baseline: cannot read {path}: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise ShipworthyError(f"--baseline: {path} is not a report; save one with `run --json-file`.") from None
    if is_trial and not accept:
        advice = "save a plain one, or replace it by a plain run with --accept"
        raise ShipworthyError(
            f"--baseline: {path} is of a run with --sample or --set, or of a part of the file; {advice}."
        )
    return saved
