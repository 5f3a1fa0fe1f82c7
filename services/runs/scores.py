"""The scores of runs, an experiment's or production's. All that stores, reads, copies or erases them is here.

An experiment's figures are counted from its result codes, which repeat in short whether each score passed, and from
its measures, which repeat their numbers and labels.
"""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

from models import jsontext
from models.enums import ScoreSource
from models.schemas.experiments import ScoreView
from models.tables.runs import StoredScore
from scoring.scores import Score, name_scores
from services.core.database import Session, copy_rows, copy_statement, lock, sql
from services.runs.ids import run_id_sql

ByEvaluator = dict[str, list[Score]]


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


async def failed_or_broken(db: Session, experiment_id: str) -> list[RunScore]:
    """The experiment's scores that failed, and those that an evaluator could not give."""
    query = f"""
        SELECT {_COLUMNS} FROM scores WHERE experiment_id = :id AND evaluator IS NOT NULL AND (broke OR NOT passed)
    """
    return await asyncio.to_thread(list, map(_read, (await sql(db, query, id=experiment_id)).all()))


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


def views(given: Sequence[RunScore], clashes: Collection[str] = ()) -> dict[str, ScoreView]:
    """One run's scores, each under a name of its own. What people add never renames an evaluator's score."""
    named = name_scores(list(by_evaluator(given).items()), clashes)
    shown = {name: _view(score, "evaluator", evaluator) for name, evaluator, score in named}
    for _, giver, score in given:
        if giver.evaluator is None:
            names = chain([score.name], (f"{score.name}#{number}" for number in count(2)))
            shown[next(name for name in names if name not in shown)] = _view(score, giver.source, None)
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
    """Give each run whose output an experiment took over from its source the scores that it had there."""
    query = f"""
        {copy_statement(StoredScore, {"run_id": run_id_sql(":id", "run.seq"), "experiment_id": ":id"})}
        FROM runs run, LATERAL (SELECT * FROM scores WHERE run_id = {run_id_sql(":origin", "run.seq")} OFFSET 0) old
        WHERE run.experiment_id = :id AND run.state <> 'pending'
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
    """Remove what may quote these runs: labels go, and `note` replaces each reason. Results and values stay."""
    query = "UPDATE scores SET reason = :note, label = NULL WHERE run_id = ANY(:ids)"
    await sql(db, query, ids=list(run_ids), note=jsontext.dumps(note))
