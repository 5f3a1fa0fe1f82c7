"""Which of an applied file's items and tests `--item` and `--failed` stand for."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from sqlmodel import and_, col, or_

from models import jsontext
from models.schemas.eval_files import Selected, SelectionWanted
from models.tables.agents import AgentVersion
from models.tables.conversations import AgentTest
from models.tables.evals import Snapshot, SnapshotEval
from models.tables.experiments import Experiment, ExperimentProgress
from scoring.aggregate import read_item_result
from services.core.caller import Caller
from services.core.database import Session, int_array, sql
from services.core.errors import Conflict, Invalid
from services.datasets.items import AT_REVISION
from services.experiments import baselines, experiment_items, failures, views
from services.experiments.experiment_items import ITEM_CONTENT

# How many runs back the last whole one is looked for.
MOST_EXPERIMENTS = 100


class Case(NamedTuple):
    """What an item can be known by again. `key` is JSON text."""

    id: int
    key: str | None
    input_hash: str | None


async def select_cases(caller: Caller, snapshot_id: int, request: SelectionWanted) -> Selected:
    snapshot = await caller.get(Snapshot, snapshot_id)
    agent_id = (await caller.db.get_one(AgentVersion, snapshot.version_id)).agent_id
    evals = [each for each in snapshot.evals if request.evals is None or each["name"] in request.evals]
    test_ids = snapshot.test_ids if request.tests else []
    if request.failed:
        return await _failed(caller, snapshot, agent_id, evals, test_ids)
    named: dict[str, dict[str, int]] = {}
    for each in evals:
        cases = await _cases_of(caller.db, each)
        named[each["name"]] = {jsontext.stored(case.key) or str(case.id): case.id for case in cases}
    tests = {test.name: test.id for test in [await caller.db.get_one(AgentTest, (agent_id, n)) for n in test_ids]}
    for name in request.items:
        if not any(name in known for known in (tests, *named.values())):
            raise Invalid(f"No item has the id {name!r}, and no test has that name.", "items")
    return Selected(
        evals={name: _picked(known, request.items) for name, known in named.items()},
        tests=_picked(tests, request.items),
    )


def _picked(known: dict[str, int], names: Iterable[str]) -> list[int]:
    return sorted({known[name] for name in names if name in known})


async def _cases_of(db: Session, applied: SnapshotEval) -> list[Case]:
    query = f"""
        SELECT id, key, md5(input) FROM items
        WHERE {AT_REVISION} AND (CAST(:origin AS text) IS NULL OR origin = :origin) ORDER BY id
    """
    place = {"dataset": applied["dataset_id"], "revision": applied["revision"], "origin": applied["origin"]}
    return list(map(Case._make, await sql(db, query, **place)))


async def _failed(
    caller: Caller, snapshot: Snapshot, agent_id: int, evals: list[SnapshotEval], test_ids: list[int]
) -> Selected:
    """Those whose latest result fell short. A branch that has not run them all goes on to the main branch's results."""
    ended = views.own_experiments(caller).where(Experiment.agent_id == agent_id, ExperimentProgress.status != "running")
    ended = ended.where(col(Experiment.sweep_id).is_(None), col(Experiment.schedule_id).is_(None))
    ended = ended.where(or_(col(Experiment.branch).is_(None), Experiment.branch == snapshot.branch))
    newest = (col(Experiment.branch).is_(None), baselines.LINE.desc(), col(Experiment.number).desc())
    ended = ended.order_by(*newest).limit(MOST_EXPERIMENTS)
    selected, has_run = Selected(evals={}, tests=[]), False
    for each in evals:
        on_main = and_(col(Experiment.eval_id).is_not(None), Experiment.eval_id == each["eval_id"])
        history = (await caller.db.exec(ended.where(or_(on_main, Experiment.eval_name == each["name"])))).all()
        selected.evals[each["name"]] = await _failed_items(caller.db, each, history)
        has_run |= bool(history)
    if test_ids:
        history = (await caller.db.exec(ended.where(Experiment.kind == "tests"))).all()
        selected.tests = await _failed_tests(caller.db, test_ids, history)
        has_run |= bool(history)
    if not has_run:
        raise Conflict("Nothing of this file has run here yet, so nothing is known to fail. Run all of it first.")
    return selected


async def _failed_tests(db: Session, test_ids: list[int], history: Sequence[Experiment]) -> list[int]:
    passed: dict[int, bool] = {}
    for experiment in history:
        index = await experiment_items.index_of(db, experiment)
        for test_id, code in zip(index.ids, index.codes, strict=True):
            runs = read_item_result(index.item_results[code])
            # A test without checks neither passes nor fails.
            is_fine = all(run.outcome == "passed" or (run.outcome == "no_scores" and not run.scores) for run in runs)
            passed.setdefault(test_id, is_fine)
        if passed.keys() >= set(test_ids):
            break
    return [test_id for test_id in test_ids if not passed.get(test_id, True)]


async def _failed_items(db: Session, applied: SnapshotEval, history: Sequence[Experiment]) -> list[int]:
    """`history` has the newest first. An item that a run did not get to keeps its earlier result, if it has one."""
    find = _finder(await _cases_of(db, applied))
    fell_short: dict[int, bool] = {}
    not_run: set[int] = set()
    for experiment in history:
        causes = await failures.causes_in(db, experiment)
        failed = {seq // experiment.repeats for seq, own in causes.items() if failures.was_run(own)}
        skipped = {seq // experiment.repeats for seq in causes} - failed
        is_whole = experiment.sample is None and not skipped
        for position, case in await _cases_in(db, experiment, failed if is_whole and not not_run else None):
            if (item_id := find(case, experiment.dataset_id == applied["dataset_id"])) is None:
                continue
            if position in skipped:
                not_run.add(item_id)
            else:
                fell_short.setdefault(item_id, position in failed)
        if is_whole:
            break
    return sorted(item_id for item_id in {*fell_short, *not_run} if fell_short.get(item_id, True))


async def _cases_in(db: Session, experiment: Experiment, only: Collection[int] | None) -> list[tuple[int, Case]]:
    """An experiment's items, each after its position; or those at `only` these positions."""
    query = f"""
        SELECT ei.position, item.id, item.key, md5(item.input) FROM experiment_items ei, {ITEM_CONTENT}
        WHERE ei.experiment_id = :id AND (CAST(:only AS int[]) IS NULL OR ei.position = ANY(CAST(:only AS int[])))
    """
    positions = None if only is None else int_array(only)
    rows = await sql(db, query, id=experiment.id, dataset=experiment.dataset_id, only=positions)
    return [(row[0], Case._make(row[1:])) for row in rows]


def _finder(cases: list[Case]) -> Callable[[Case, bool], int | None]:
    """From an item as it was run to its id now: the same row, or else the one with its own id, or with its input."""
    ids = {case.id for case in cases}
    by_key = {case.key: case.id for case in cases if case.key}
    by_input = {case.input_hash: case.id for case in reversed(cases)}

    def find(case: Case, same_dataset: bool) -> int | None:
        if same_dataset and case.id in ids:
            return case.id
        return by_key.get(case.key or "") or by_input.get(case.input_hash)

    return find
