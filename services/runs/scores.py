"""The scores of runs, an experiment's or production's. All that stores, reads, copies or erases them is here.

An experiment's figures are counted from its result codes, which repeat in short whether each score passed, and from
its measures, which repeat their numbers and labels.
"""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Collection, Iterable, Iterator, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, exists
from sqlmodel import and_, col, func, or_, select

from models import jsontext
from models.enums import ScoreSource
from models.schemas.experiments import ScoreView
from models.schemas.feedback import GivenScore
from models.tables.runs import StoredScore
from scoring.scores import Score, name_scores
from services.core.database import Session, copy_rows, copy_statement, lock, sql, sql_in_parts
from services.core.errors import Invalid
from services.runs.ids import run_id_sql

ByEvaluator = dict[str, list[Score]]
MOST_GIVEN = 500
"""The labels and feedback of one run."""


class Giver(NamedTuple):
    """Who gave a score."""

    source: ScoreSource
    evaluator: str | None = None
    evaluator_version: int | None = None
    account_id: int | None = None
    token_id: int | None = None
    end_user: str | None = None


class RunScore(NamedTuple):
    run_id: str
    giver: Giver
    score: Score


_COLUMNS = f"run_id, other_run_id, name, passed, value, label, reason, broke, {', '.join(Giver._fields)}"


async def store(db: Session, given: Iterable[RunScore], experiment_id: str | None = None) -> None:
    """Add scores to runs of that experiment or, without one, of production. They are read back in this order."""
    text = jsontext.to_store
    rows = (
        (
            *(experiment_id, run_id, score.other_run_id),
            *(text(score.name), score.passed, score.value, text(score.label), text(score.reason), score.broke),
            *giver,
        )
        for run_id, giver, score in given
    )
    await copy_rows(db, f"scores (experiment_id, {_COLUMNS})", rows)


async def of_runs(db: Session, run_ids: Iterable[str]) -> defaultdict[str, list[RunScore]]:
    """By run id. A run without scores has an empty list."""
    query = f"SELECT {_COLUMNS} FROM scores WHERE run_id = ANY(:ids) ORDER BY number"
    found: defaultdict[str, list[RunScore]] = defaultdict(list)
    for each in map(_read, await sql(db, query, ids=list(run_ids))):
        found[each.run_id].append(each)
    return found


async def failed_or_broken(db: Session, experiment_id: str) -> AsyncIterator[Iterator[RunScore]]:
    """The experiment's scores that failed, and those that an evaluator could not give, some at a time."""
    query = f"""
        SELECT {_COLUMNS} FROM scores WHERE experiment_id = :id AND evaluator IS NOT NULL AND (broke OR NOT passed)
    """
    async for rows in sql_in_parts(db, query, id=experiment_id):
        yield map(_read, rows)


def _read(row: Sequence[Any]) -> RunScore:
    run_id, other_run_id, name, passed, value, label, reason, broke, *giver = row
    text = jsontext.stored
    return RunScore(
        run_id, Giver(*giver), Score(text(name), passed, text(reason), broke, value, text(label), other_run_id)
    )


def by_evaluator(given: Iterable[RunScore]) -> ByEvaluator:
    """Of one run's scores, those that evaluators gave."""
    grouped: ByEvaluator = {}
    for each in given:
        if each.giver.evaluator is not None:
            grouped.setdefault(each.giver.evaluator, []).append(each.score)
    return grouped


def views(
    given: Sequence[RunScore], clashes: Collection[str] = (), reserved: Collection[str] = ()
) -> dict[str, ScoreView]:
    """One run's scores, each under a name of its own.

    What people add never renames an evaluator's score, nor takes one of the names that are `reserved` for those.
    """
    named = name_scores(list(by_evaluator(given).items()), clashes)
    shown = {name: _view(score, "evaluator", evaluator) for name, evaluator, score in named}
    for _, giver, score in given:
        if giver.evaluator is None:
            names = chain([score.name], (f"{score.name}#{number}" for number in count(2)))
            shown[next(name for name in names if name not in shown and name not in reserved)] = _view(
                score, giver.source, None
            )
    return shown


def _view(score: Score, source: ScoreSource, evaluator: str | None) -> ScoreView:
    return ScoreView(
        passed=score.passed,
        value=score.value,
        label=score.label,
        reason=score.reason,
        broke=score.broke,
        source=source,
        evaluator=evaluator,
        other_run=score.other_run_id,
    )


async def evaluators_in(db: Session, experiment_id: str) -> set[str]:
    """The evaluators that gave a score to any run of the experiment."""
    query = "SELECT DISTINCT evaluator FROM scores WHERE experiment_id = :id AND evaluator IS NOT NULL"
    return set((await sql(db, query, id=experiment_id)).scalars())


async def names_by_evaluator(db: Session, experiment_id: str) -> dict[str, list[str]]:
    """The scores that each evaluator gave in the experiment."""
    query = """
        SELECT evaluator, array_agg(name) FROM (
            SELECT DISTINCT evaluator, name FROM scores
            WHERE experiment_id = :id AND evaluator IS NOT NULL AND NOT broke
        ) given GROUP BY evaluator
    """
    return {evaluator: list(map(jsontext.stored, names)) for evaluator, names in await sql(db, query, id=experiment_id)}


async def copy(db: Session, source_id: str, experiment_id: str) -> None:
    """Give each run whose output an experiment took over from its source the evaluators' scores from there."""
    query = f"""
        {copy_statement(StoredScore, {"run_id": run_id_sql(":id", "run.seq"), "experiment_id": ":id"})}
        FROM runs run, LATERAL (SELECT * FROM scores WHERE run_id = {run_id_sql(":origin", "run.seq")} OFFSET 0) old
        WHERE run.experiment_id = :id AND run.state <> 'pending' AND old.source = 'evaluator'
    """
    await sql(db, query, origin=source_id, id=experiment_id)


async def lock_production(db: Session, agent_id: int) -> None:
    """Taken by monitors that score the agent's production runs, and by whoever erases any of those."""
    await lock(db, f"scores {agent_id}")


async def drop(db: Session, given: Sequence[RunScore]) -> None:
    """Remove these scores, which evaluators gave."""
    query = """
        DELETE FROM scores USING json_to_recordset(CAST(:old AS json)) AS old (run text, by text, called text)
        WHERE run_id = run AND evaluator = by AND name = called
    """
    old = [{"run": run, "by": giver.evaluator, "called": jsontext.dumps(score.name)} for run, giver, score in given]
    if old:
        await sql(db, query, old=jsontext.dumps(old))


async def drop_evaluators(db: Session, run_ids: Iterable[str]) -> None:
    """Remove the scores that evaluators gave these runs. People's stay."""
    await sql(db, "DELETE FROM scores WHERE run_id = ANY(:ids) AND source = 'evaluator'", ids=list(run_ids))


async def drop_experiments(db: Session, experiment_ids: Iterable[str]) -> None:
    await sql(db, "DELETE FROM scores WHERE experiment_id = ANY(:ids)", ids=list(experiment_ids))


async def erase(db: Session, run_ids: Iterable[str], note: str) -> None:
    """Remove what may quote these runs or name their users. `note` replaces each reason. Results and values stay."""
    query = """
        UPDATE scores SET reason = :note, label = NULL, expected = NULL, end_user = NULL, case_key = NULL
        WHERE run_id = ANY(:ids)
    """
    await sql(db, query, ids=list(run_ids), note=jsontext.dumps(note))


def given_in(environment_id: int, source: ScoreSource) -> ColumnElement[bool]:
    """A condition on scores: it is one of an environment's labels, or of its feedback."""
    own = and_(StoredScore.environment_id == environment_id, StoredScore.source == source)
    return and_(own, col(StoredScore.id).is_not(None))


def has_feedback(environment_id: int, run_id: Any, passed: bool | None) -> ColumnElement[bool]:
    """A condition on runs: an end user gave it this thumb or, for None, anything."""
    found = exists().where(given_in(environment_id, "end_user"), StoredScore.run_id == run_id)
    return found if passed is None else found.where(col(StoredScore.passed) == passed)


async def runs_scored_low(
    db: Session, run_ids: Sequence[str], source: ScoreSource, name: str | None, below: float | None
) -> set[str]:
    """Those of these runs on which that source failed the score, or any score, or gave it less than `below`."""
    low = or_(~col(StoredScore.passed), *([] if below is None else [col(StoredScore.value) < below]))
    query = select(StoredScore.run_id).where(StoredScore.run_id == func.any(list(run_ids)), low)
    return set(await db.exec(query.filter_by(source=source, broke=False, **{"name": name} if name else {})))


async def rows_of(db: Session, run_id: str) -> Sequence[StoredScore]:
    return (await db.exec(select(StoredScore).filter_by(run_id=run_id).order_by(col(StoredScore.number)))).all()


def _slot(row: StoredScore) -> tuple[Any, ...]:
    """What a new label or piece of feedback must share with an earlier one to replace it."""
    return row.run_id, row.name, row.source, row.person, row.end_user, row.queue_id, row.settles


async def give(db: Session, rows: Sequence[StoredScore], *, limited: bool = True) -> list[StoredScore]:
    """Store labels or feedback on runs that are locked, each in place of its giver's earlier one. Returns those."""
    if not rows:
        return []
    query = select(StoredScore).where(StoredScore.run_id == func.any(list({row.run_id for row in rows})))
    stored = {_slot(row): row for row in await db.exec(query.where(StoredScore.source != "evaluator"))}
    new = []
    for row in rows:
        if (earlier := stored.setdefault(_slot(row), row)) is row:
            new.append(row)
        elif earlier.created_at <= row.created_at:
            _replace(earlier, row)
    counts = Counter(row.run_id for row in stored.values())
    if limited and any(counts[row.run_id] > MOST_GIVEN for row in new):
        raise Invalid(f"A run takes at most {MOST_GIVEN} labels and pieces of feedback.")
    ids = await sql(db, "SELECT nextval('score_ids') FROM generate_series(1, :count)", count=len(new))
    for row, score_id in zip(new, ids.scalars(), strict=True):
        row.id = score_id
    db.add_all(new)
    await db.flush()
    return [stored[_slot(row)] for row in rows]


def _replace(earlier: StoredScore, row: StoredScore) -> None:
    """A comment and a thumb may come apart, in either order. A change of mind does not change how a run was found."""
    results = ("passed", "value", "label", "expected")
    has_result = any(getattr(row, part) is not None for part in results)
    has_reason = row.reason or row.source == "person"
    for part in ("created_at", "given_by", *(results if has_result else ()), *(["reason"] if has_reason else ())):
        setattr(earlier, part, getattr(row, part))


def given_view(row: StoredScore) -> GivenScore:
    shown = {name: getattr(row, name) for name in GivenScore.model_fields.keys() - {"run", "by"}}
    return GivenScore(**shown, run=row.run_id, by=row.evaluator or row.given_by or row.end_user)
