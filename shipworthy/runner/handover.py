"""What a JSON report hands on to the next job, where it stands in for a server's live version."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import TYPE_CHECKING

from shipworthy.reports.results import Result, SavedReport
from shipworthy.runner.session import Session

if TYPE_CHECKING:
    from shipworthy.client import schemas


def hand_on(session: Session, results: list[Result]) -> tuple[list[Result], SavedReport]:
    """The results, whose `as_baseline` replaces a saved one, and what stays of the saved report.

    A changed agent takes over whole or not at all, as in a promotion. With one eval's baseline it would count as live,
    and running it again would clear it in the others.
    """
    saved, spec = session.saved or SavedReport({}), session.file.spec
    wanted = {part.name for part in spec.evals}
    if not any(result.accepted for result in results):
        wanted.update(session.applied["dropped"])
    kept = {name: baseline for name, baseline in saved.baselines.items() if name in wanted}
    for result in results:
        if (baseline := kept.get(result.name)) and _is_barred_rerun(session, result, baseline):
            kept[result.name] = {**baseline, "later": session.client.regressions.item_keys(result.experiment["id"])}
    if _is_live(session, saved) or _takes_over(session, results):
        return results, SavedReport(kept, [test["name"] for test in spec.tests])
    if any(result.as_baseline for result in results):
        print("The changed agent did not pass everywhere, so the report keeps all its baselines.", file=sys.stderr)
    return [replace(result, as_baseline=None) for result in results], SavedReport(kept, saved.tests)


def _is_live(session: Session, saved: SavedReport) -> bool:
    return not saved.baselines or session.applied["version"]["fingerprint"] in saved.versions.values()


def _takes_over(session: Session, results: list[Result]) -> bool:
    if any(result.accepted for result in results):
        return True
    sound = sum(result.verdict == "passed" if result.test_run else bool(result.as_baseline) for result in results)
    has_dropped = any(check["name"] == "dropped" for result in results for check in result.checks)
    return sound == len(session.file.spec.evals) + bool(session.file.spec.tests) and not has_dropped


def _is_barred_rerun(session: Session, result: Result, baseline: schemas.SavedBaseline) -> bool:
    """Such a run of the baseline's own agent does not replace it, but brings its items into force."""
    is_same = session.applied["version"]["fingerprint"] == baseline.get("fingerprint")
    return is_same and result.experiment["barred"] and not result.experiment["override"]
