"""Carrying an experiment's items, runs and tool calls over to a new one."""

from typing import NamedTuple

from sqlmodel import SQLModel

from models.tables.experiments import Experiment, ExperimentItem, Run, ToolCall
from services.database import Session, sql
from services.experiments import recording

# The agent answered, and the experiment ended before the output was scored.
_NEVER_SCORED = "(outcome = 'error' AND duration IS NOT NULL AND error_code IN ('cancelled', 'not_started', 'lost'))"
_NEVER_ANSWERED = f"(outcome = 'error' AND (fault = 'platform' OR error_code = 'unreachable') AND NOT {_NEVER_SCORED})"


class Rule(NamedTuple):
    """SQL conditions on a run of the source. One that meets neither is copied as it is."""

    call_again: str
    score_again: str


RESCORE = Rule("false", "outcome NOT IN ('error', 'asked')")
RETRY = Rule(_NEVER_ANSWERED, f"(fault IS NOT DISTINCT FROM 'judge' OR {_NEVER_SCORED})")


async def spoiled_in(db: Session, source: Experiment) -> tuple[int, int]:
    """How many runs a retry would send to the agent, and how many only to the evaluators."""
    query = f"""
        SELECT count(*) FILTER (WHERE {RETRY.call_again}) AS calls,
            count(*) FILTER (WHERE {RETRY.score_again}) AS scores
        FROM runs WHERE experiment_id = :id
    """
    row = (await sql(db, query, id=source.id)).one()
    return row.calls, row.scores


def _copy(table: type[SQLModel], changed: dict[str, str]) -> str:
    """The start of a statement that copies every column of the rows named `old`, but for those in `changed`."""
    values = {name: changed.get(name, f"old.{name}") for name in table.model_fields}
    return f"INSERT INTO {table.__tablename__} ({', '.join(values)}) SELECT {', '.join(values.values())}"


async def copy_runs(db: Session, source: Experiment, experiment: Experiment, rule: Rule) -> None:
    ids = {"origin": source.id, "id": experiment.id}
    pins = _copy(ExperimentItem, {"experiment_id": ":id", "rollup": "NULL"})
    await sql(db, f"{pins} FROM experiment_items old WHERE experiment_id = :origin", **ids)

    again = dict.fromkeys(("outcome", "mark", "fault", "error_code", "error"), "NULL") | {"state": "'answered'"}
    if not any(each["kind"] == "ai_judge" and each["name"] in experiment.reused for each in experiment.evaluators):
        again |= {"judge_tokens": "0", "judge_cost": "0"}
    changed = {name: f"CASE WHEN {rule.score_again} THEN {value} ELSE old.{name} END" for name, value in again.items()}
    query = f"""
        WITH copied AS (
            {_copy(Run, changed | {"experiment_id": ":id"})} FROM runs old
            WHERE experiment_id = :origin AND NOT {rule.call_again} RETURNING seq, state
        )
        SELECT seq FROM copied WHERE state = 'done'
    """
    done = (await sql(db, query, **ids)).scalars().all()
    await recording.roll_up(db, experiment, done)
    experiment.finished = len(done)

    # A run that is called again goes on from its last attempt, so that a tool that ran for real does not run twice.
    query = f"""
        INSERT INTO runs (experiment_id, seq, state, attempt) SELECT :id, seq, 'pending', attempt FROM runs
        WHERE experiment_id = :origin AND attempt > 0 AND {rule.call_again}
    """
    await sql(db, query, **ids)
    query = f"""
        {_copy(ToolCall, {"run_id": ":id || '-run-' || (run.seq + 1)"})} FROM runs run, LATERAL (
            SELECT * FROM tool_calls
            WHERE run_id = :origin || '-run-' || (run.seq + 1) OFFSET 0
        ) old WHERE run.experiment_id = :id
    """
    await sql(db, query, **ids)
