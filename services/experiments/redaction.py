"""Held-out tests in experiments, as the `builder` role sees them: passed or not, and nothing else.

An experiment that holds one cannot be found by that role at all, except by a reader that promises to pass what it
reads through here. So a new kind of reader gives nothing away until it has been taught to redact.
"""

from collections import Counter
from dataclasses import asdict
from typing import Any

from models.schemas.experiments import RunView, Summary
from models.tables.experiments import Experiment
from scoring.aggregate import read_item_result, result_code, tally
from services.core import held_out
from services.core.caller import Caller
from services.core.database import sql
from services.core.errors import Forbidden

# An override can have the agent spell out a test in its token counts, or in the time that it takes.
_NO_FIGURES: dict[str, Any] = {
    **dict.fromkeys(("cost", "cost_per_item", "input_tokens", "output_tokens", "tokens_per_item", "p95_duration")),
    "p95_time_to_first_token": None,
    "known_cost": 0,
    "runs_without_cost": 0,
    "judge_tokens": 0,
    "judge_cost": None,
    "user_tokens": 0,
    "user_cost": None,
    "out_of_turns": 0,
    "spoiled": 0,
    "override_use": {},
    "refused_settings": [],
}


async def held_out_in(caller: Caller, experiment: Experiment) -> set[int]:
    """The experiment's items that the caller may not read."""
    if experiment.kind != "tests":
        return set()
    if not (redacted := await held_out.redacted_tests(caller, experiment.agent_id)):
        return set()
    query = "SELECT item_id FROM experiment_items WHERE experiment_id = :id AND item_id > 0 AND item_id = ANY(:ids)"
    return set((await sql(caller.db, query, id=experiment.id, ids=list(redacted))).scalars())


async def refuse_if_held_out(caller: Caller, experiment: Experiment) -> None:
    if await held_out_in(caller, experiment):
        raise Forbidden(f"{experiment.id} holds held-out tests. A builder may read only its report and its runs.")


def _outcome(outcome: str) -> str:
    return "passed" if outcome == "passed" else "failed"


def redact_item_result(item_result: str) -> str:
    return (
        f"[{','.join(sorted(result_code(_outcome(run.outcome), None, {}) for run in read_item_result(item_result)))}]"
    )


async def readable_item_results(caller: Caller, experiment: Experiment) -> list[str]:
    redacted = await held_out_in(caller, experiment)
    rows = await sql(
        caller.db, "SELECT item_id, item_result FROM experiment_items WHERE experiment_id = :id", id=experiment.id
    )
    return [redact_item_result(row.item_result) if row.item_id in redacted else row.item_result or "" for row in rows]


async def redact_summary(caller: Caller, experiment: Experiment, summary: Summary) -> Summary:
    groups = Counter(await readable_item_results(caller, experiment)).items()
    totals = tally(groups, items=experiment.items, repeats=experiment.repeats, score_names=())
    return Summary.model_validate(summary.model_dump() | asdict(totals) | _NO_FIGURES)


async def redact_runs(caller: Caller, experiment: Experiment, runs: list[RunView]) -> list[RunView]:
    redacted = await held_out_in(caller, experiment)
    return [_redacted(run) if run.item_id in redacted else run for run in runs] if redacted else runs


def _redacted(run: RunView) -> RunView:
    nothing = dict.fromkeys(("input", "expected", "metadata", "output", "error", "duration", "cost"))
    kept = {"id": run.id, "item_id": run.item_id, "repeat": run.repeat, "outcome": _outcome(run.outcome)}
    return RunView.model_validate(nothing | kept | {"scores": {}, "tool_calls": [], "judge_tokens": 0, "sealed": True})
