"""An experiment's runs as people read them: one by its id, or a page of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row

from activities.contracts import run_id
from models import jsontext
from models.enums import RunStatus
from models.schemas.base import Page, Paging
from models.schemas.experiments import ExperimentRunView, RunError, RunView
from models.tables.agents import Agent, AgentVersion
from models.tables.experiments import Experiment
from services.core.caller import Caller
from services.core.database import Session, int_array, sql
from services.core.errors import NotFound
from services.core.sizes import bytes_in, read_part
from services.core.waiting import Watch
from services.experiments import redaction, views
from services.experiments.experiment_items import ITEM_CONTENT
from services.runs import holds, scores, tool_calls
from services.runs.ids import run_id_sql
from services.runs.scores import RunScore


@dataclass(frozen=True)
class RunFilter:
    outcome: str | None = None
    item_id: int | None = None
    # Only runs of these items, and only those with one of these result codes.
    item_ids: Sequence[int] | None = None
    codes: Sequence[str] | None = None


# Joins `run` to a row of experiment_items named `ei`.
RUNS_OF_ITEM = """LATERAL (
    SELECT seq, output, error, details FROM runs
    WHERE experiment_id = :id AND seq >= ei.position * :repeats AND seq < (ei.position + 1) * :repeats OFFSET 0
) run"""
# The filter looks at an item's result first, so that a rare outcome costs no read of every run.
_PAGE = f"""
    SELECT ei.item_id, run.*, item.key, item.input, item.expected, item.meta
    FROM experiment_items ei,
    LATERAL (
        SELECT * FROM runs
        WHERE experiment_id = :id AND seq >= ei.position * :repeats AND seq < (ei.position + 1) * :repeats
            AND state = 'done' AND (CAST(:outcome AS text) IS NULL OR outcome = :outcome)
            AND (CAST(:codes AS text[]) IS NULL OR result_code = ANY(CAST(:codes AS text[])))
            AND (ei.item_id > :item OR seq % :repeats >= :repeat)
        ORDER BY seq OFFSET 0
    ) run, {ITEM_CONTENT}
    WHERE ei.experiment_id = :id AND ei.item_id > 0 AND ei.item_id BETWEEN :item AND :last_item
        AND strpos(ei.item_result, :in_item_result) > 0 AND ei.item_id <> ALL(CAST(:left_out AS bigint[]))
        AND (CAST(:items AS bigint[]) IS NULL OR ei.item_id = ANY(CAST(:items AS bigint[])))
    ORDER BY ei.item_id, run.seq
"""


def bytes_of_run(run: str, item: str) -> str:
    """The size of what a run's view holds, in SQL, from the names of its row and its item's."""
    calls = f"SELECT sum(octet_length(call)) FROM tool_calls WHERE run_id = {run_id_sql(':id', f'{run}.seq')}"
    texts = [f"{run}.output", f"{run}.error", f"{run}.details", f"{item}.input", f"{item}.expected", f"{item}.meta"]
    return f"{bytes_in(*texts)} + coalesce(({calls}), 0)"


async def list_runs(caller: Caller, experiment: Experiment, paging: Paging, only: RunFilter) -> Page[RunView]:
    """The cursor counts runs as if every id up to the item's were in the experiment."""
    item, repeat = max(divmod(paging.cursor or 0, experiment.repeats), (only.item_id or 0, 0))
    # Which runs such a filter lets through would tell how a held-out test fell short.
    left_out = await redaction.held_out_in(caller, experiment) if only.outcome not in (None, "passed") else ()
    rows, more = await read_part(
        caller.db,
        _PAGE,
        "item_id, seq",
        bytes_of_run("found", "found"),
        paging.limit,
        paging.most_bytes,
        id=experiment.id,
        dataset=experiment.dataset_id,
        repeats=experiment.repeats,
        outcome=only.outcome,
        in_item_result=f'["{only.outcome}"' if only.outcome else "[",
        items=None if only.item_ids is None else int_array(only.item_ids),
        codes=None if only.codes is None else list(only.codes),
        left_out=int_array(left_out),
        item=item,
        repeat=repeat,
        last_item=only.item_id or 2**62,
    )
    cursor = str(rows[-1].item_id * experiment.repeats + rows[-1].seq % experiment.repeats + 1) if more else None
    return Page(items=await _views(caller, experiment, rows), next=cursor)


async def sizes_of_items(db: Session, experiment: Experiment, item_ids: Sequence[int]) -> dict[int, int]:
    """By id, the size of all the runs of each."""
    query = f"""
        SELECT ei.item_id, sum({bytes_of_run("run", "item")}) FROM experiment_items ei, {ITEM_CONTENT}, {RUNS_OF_ITEM}
        WHERE ei.experiment_id = :id AND ei.item_id > 0 AND ei.item_id = ANY(CAST(:items AS bigint[])) GROUP BY 1
    """
    place = {"id": experiment.id, "dataset": experiment.dataset_id, "repeats": experiment.repeats}
    return {item_id: int(size) for item_id, size in await sql(db, query, **place, items=int_array(item_ids))}


_ONE = f"""
    SELECT ei.item_id, run.*, item.key, item.input, item.expected, item.meta
    FROM runs run, experiment_items ei, {ITEM_CONTENT}
    WHERE run.experiment_id = :id AND run.seq = :seq AND ei.experiment_id = :id AND ei.position = :position
"""


@dataclass(frozen=True)
class FoundRun:
    experiment: Experiment
    row: Row[Any]
    # It is of a held-out test that the caller may not read.
    redacted: bool


async def find_run(caller: Caller, experiment_id: str, seq: int) -> FoundRun:
    experiment = await views.find_experiment(caller, experiment_id, will_redact=True)
    place = {"id": experiment.id, "dataset": experiment.dataset_id, "seq": seq, "position": seq // experiment.repeats}
    row = (await sql(caller.db, _ONE, **place)).first()
    if row is None:
        cause = "has not started yet" if seq < experiment.runs else "does not exist"
        raise NotFound(f"The run {run_id(experiment.id, seq)!r} {cause}.")
    return FoundRun(experiment, row, row.item_id in await redaction.held_out_in(caller, experiment))


async def _unfinished(db: Session, runs: list[tuple[str, int]]) -> list[tuple[str, int]]:
    """Those of these runs, each an experiment and a `seq`, that have neither ended nor asked a person."""
    query = """
        SELECT id, seq FROM unnest(CAST(:ids AS text[]), CAST(:seqs AS int[])) AS wanted (id, seq) WHERE NOT EXISTS (
            SELECT FROM runs WHERE experiment_id = wanted.id AND seq = wanted.seq AND state IN ('held', 'done') OFFSET 0
        )
    """
    ids, seqs = zip(*runs, strict=True) if runs else ((), ())
    return [(row.id, row.seq) for row in await sql(db, query, ids=list(ids), seqs=int_array(seqs))]


_UNFINISHED = Watch(_unfinished)


async def read_run(caller: Caller, experiment_id: str, seq: int, wait: float = 0) -> ExperimentRunView:
    """The run, as soon as it has ended or waits for a person, or after `wait` seconds."""
    db, experiment = caller.db, await views.find_experiment(caller, experiment_id, will_redact=True)
    if wait and seq < experiment.runs and await _unfinished(db, [(experiment.id, seq)]):
        await _UNFINISHED.wait(db, (experiment.id, seq), wait)
    found = await find_run(caller, experiment_id, seq)
    [run] = await _views(caller, experiment, [found.row], with_labels=True)
    return ExperimentRunView(
        **{name: value for name, value in run if name != "outcome"},
        outcome=run.outcome if found.row.state == "done" else None,
        experiment=experiment.id,
        agent=(await db.get_one(Agent, experiment.agent_id)).name,
        version=(await db.get_one(AgentVersion, experiment.version_id)).number,
        capability=experiment.capability,
        status=_status(found.row.state, run),
        holds=[] if found.redacted else await holds.decisions_of(db, run.id, redacted=True),
    )


def _status(state: str, run: RunView) -> RunStatus:
    """In a production run's words. It goes by the view, so it tells no more of a held-out test than that does."""
    if state != "done":
        return "waiting" if state == "held" and not run.sealed else "running"
    if run.error is None:
        return "completed"
    return "cancelled" if run.error.code == "cancelled" else "failed"


async def _views(
    caller: Caller, experiment: Experiment, rows: Sequence[Row[Any]], *, with_labels: bool = False
) -> list[RunView]:
    """Gates, reports and exports are made from lists of runs, so those have only evaluators' scores."""
    runs = {run_id(experiment.id, row.seq): row for row in rows}
    calls = await tool_calls.calls_of(caller.db, {run: row.attempt for run, row in runs.items()})
    # Until it is done, a run of a re-score has its source's scores.
    given = await scores.of_runs(caller.db, (run for run, row in runs.items() if row.state == "done"))
    if not with_labels:
        given.update({run: [each for each in own if each.giver.evaluator] for run, own in given.items()})
    shown = [_view(experiment, row, calls.get(run, []), given[run]) for run, row in runs.items()]
    return await redaction.redact_runs(caller, experiment, shown)


def _view(experiment: Experiment, row: Row[Any], calls: list[dict[str, Any]], given: list[RunScore]) -> RunView:
    read = jsontext.stored
    details = read(row.details) or {}
    cause: dict[str, Any] = {"message": read(row.error) or "", "traceback": details.get("traceback")}
    return RunView(
        id=run_id(experiment.id, row.seq),
        item_id=row.item_id,
        item_key=read(row.key),
        repeat=row.seq % experiment.repeats + 1,
        outcome=row.outcome or "",
        input=read(row.input),
        expected=read(row.expected),
        metadata=read(row.meta),
        output=read(row.output),
        error=row.error_code and RunError(code=row.error_code, fault=row.fault, **cause),
        scores=scores.views(given, experiment.clashes, experiment.score_names),
        tool_calls=calls,
        duration=row.duration,
        time_to_first_token=row.time_to_first_token,
        cost=row.cost,
        judge_tokens=row.judge_tokens,
        user_tokens=row.user_tokens,
        **details,
    )
