"""The files that a run writes its reports to, and the JSON report, which a later run can read as its baseline."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shipworthy.errors import ShipworthyError
from shipworthy.reports.junit import as_junit
from shipworthy.reports.markdown import as_markdown
from shipworthy.reports.results import Baselines, Result, overall

if TYPE_CHECKING:
    from shipworthy.client import schemas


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

    def write(self, results: list[Result], promotion: schemas.GateCheck | None, given: Baselines) -> None:
        if self.json:
            self.json.write_text(as_json(results, given) + "\n", encoding="utf-8")
        if self.junit:
            self.junit.write_text(as_junit(results, promotion), encoding="utf-8")
        if self.markdown:
            self.markdown.write_text(as_markdown(results, promotion), encoding="utf-8")
        if self.step_summary:
            with self.step_summary.open("a", encoding="utf-8") as summary:
                summary.write(f"\n{as_markdown(results, promotion)}")


def as_json(results: list[Result], given: Baselines) -> str:
    """For an eval whose run cannot be a baseline, the report keeps the baseline that it was `given`."""
    evals = [
        {
            "name": result.name,
            **result.experiment,
            "verdict": result.verdict,
            "checks": result.checks,
            "comparison": result.comparison,
            "broken_items": result.regression["broken"] if result.regression else [],
            "failures": result.failures,
            "url": result.url,
            "runs": result.runs,
            **({"tests": result.test_run["tests"]} if result.test_run else {"as_baseline": result.as_baseline}),
        }
        for result in results
    ]
    replaced = {result.name for result in results if result.as_baseline}
    kept = {name: baseline for name, baseline in given.items() if name not in replaced}
    return json.dumps({"shipworthy_report": 1, "verdict": overall(results), "evals": evals, "kept_baselines": kept})


def _is_barred(saved: dict[str, Any]) -> bool:
    """A report that has no `barred` hands on its run whatever the verdict."""
    return bool(saved.get("barred", (saved["comparison"] or {}).get("verdict") == "worse"))


def baselines_in(path: Path) -> Baselines:
    try:
        report = json.loads(path.read_bytes())
        evals = [each for each in report["evals"] if "tests" not in each]
        found = dict(report.get("kept_baselines", {}))
        found |= {
            each["name"]: None if _is_barred(each) else each["as_baseline"] for each in evals if each["as_baseline"]
        }
        is_trial = any(
            (each["sample"] or each["override"] or each.get("selection")) and each["name"] not in found
            for each in evals
        )
    except OSError as error:
        raise ShipworthyError(f"--baseline: cannot read {path}: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise ShipworthyError(f"--baseline: {path} is not a report; save one with `run --json-file`.") from None
    if is_trial:
        raise ShipworthyError(
            f"--baseline: {path} is of a run with --sample or --set, or of a part of the file; save a plain one."
        )
    return found
