"""The usage of runs whose spans came after their outputs were stored."""

from collections.abc import Sequence

from models import jsontext
from models.tables.experiments import Experiment
from services.core.database import Session, int_array, sql
from services.experiments.run_store import Answered, lock_progress
from services.runs.answers import tokens_of_run

_UNCOUNTED = """
    SELECT seq, used FROM runs WHERE experiment_id = :id AND seq BETWEEN :low AND :high
        AND seq = ANY(CAST(:seqs AS int[])) AND state = 'answered' AND cost IS NULL
"""
_USAGE = """
    UPDATE runs SET details = new.details, used = new.used, cost = new.cost,
        input_tokens = new.input_tokens, output_tokens = new.output_tokens
    FROM json_populate_recordset(NULL::runs, CAST(:rows AS json)) AS new
    WHERE runs.experiment_id = :id AND runs.seq BETWEEN :low AND :high AND runs.seq = new.seq
"""
_SPENT = """
    UPDATE experiment_progress SET spent = spent + :cost, unpriced = greatest(0, unpriced - :priced)
    WHERE experiment_id = :id
"""


async def record(db: Session, experiment: Experiment, runs: Sequence[tuple[Answered, float | None]]) -> None:
    """Each run has its usage in its `details`, and comes with its cost. One that is counted already is left alone."""
    if (await lock_progress(db, experiment.id)).closed:
        return
    seqs = [run.seq for run, _ in runs]
    place = {"id": experiment.id, "low": min(seqs), "high": max(seqs)}
    used = dict((await sql(db, _UNCOUNTED, seqs=int_array(seqs), **place)).tuples().all())
    due = [(run, cost) for run, cost in runs if run.seq in used]
    await sql(db, _USAGE, rows=jsontext.dumps([_row(run, cost, used[run.seq]) for run, cost in due]), **place)
    costs = [cost for _, cost in due if cost is not None]
    await sql(db, _SPENT, id=experiment.id, cost=sum(costs), priced=len(costs))


def _row(run: Answered, cost: float | None, used: str | None) -> dict[str, object]:
    usage = run.details["usage"]
    models = sorted({entry["model"] for entry in usage if entry.get("model")})
    return {
        "seq": run.seq,
        "details": jsontext.dumps(run.details),
        "used": jsontext.dumps((jsontext.stored(used) or {"read": None}) | {"models": models}),
        "cost": cost,
        **tokens_of_run(usage),
    }
