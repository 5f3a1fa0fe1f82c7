"""The sample to review. Every judged run is as likely to come up as any other, whatever the judge said of it."""

import random
from bisect import bisect_right
from itertools import accumulate

from sqlmodel import col, select

from models.shapes.agreement import Sample
from models.tables.experiments import Experiment
from services.agent_tests import scenario
from services.agreement.judges import KIND, Subject
from services.agreement.verdicts import Identity, Place, Verdict, marks_on, verdicts_at
from services.caller import Caller

# Bounds the search where nearly every run is an error, is marked, or repeats another.
MOST_RUNS = 5_000


async def draw_sample(caller: Caller, subject: Subject, size: int, seed: int, version: int | None = None) -> Sample:
    """The first `size` unmarked scores in a seeded order of runs, so marking some only brings up the next."""
    version = version or subject.version
    order = _shuffled(await _judged_experiments(caller, subject, version), seed)
    drawn: dict[Identity, Verdict] = {}
    batch = size
    while order and len(drawn) < size:
        # A batch costs a few queries for each experiment in it, so a long search takes ever larger ones.
        places, order, batch = order[:batch], order[batch:], batch * 4
        found = await verdicts_at(caller, places)
        verdicts = [each for place in places for each in found[place] if each.identity.judge == subject.key]
        marks = await marks_on(caller, verdicts)
        for verdict in verdicts:
            if verdict.score.passed is not None and verdict.identity not in marks:
                drawn.setdefault(verdict.identity, verdict)
    return Sample(version=version, seed=seed, items=[verdict.view(None) for verdict in list(drawn.values())[:size]])


async def _judged_experiments(caller: Caller, subject: Subject, version: int) -> dict[str, int]:
    """The ended experiments that this version judged, each with its count of runs."""
    runs = col(Experiment.items) * col(Experiment.repeats)
    query = select(Experiment.id, Experiment.source_id, Experiment.evaluators, runs)
    query = query.where(Experiment.environment_id == caller.environment_id, Experiment.status != "running")
    if subject.agent:
        query = query.where(Experiment.kind == scenario.KIND, Experiment.agent_id == subject.agent.id)
    else:
        query = query.where(Experiment.kind == "eval")
    name = subject.evaluator.name if subject.evaluator else scenario.CRITERIA
    judged = [
        (experiment_id, source, count)
        for experiment_id, source, pinned, count in await caller.db.exec(query.order_by(col(Experiment.number)))
        for each in pinned
        if (each["name"], each["kind"]) == (name, KIND) and (subject.agent or each["version"] == version)
    ]
    # A retry or a re-score holds its source's runs, which would else be twice as likely to come up.
    copied = {source for _, source, _ in judged}
    return {experiment_id: count for experiment_id, _, count in judged if experiment_id not in copied}


def _shuffled(runs: dict[str, int], seed: int) -> list[Place]:
    ids, starts = list(runs), [0, *accumulate(runs.values())]
    places = []
    for number in random.Random(seed).sample(range(starts[-1]), min(starts[-1], MOST_RUNS)):
        index = bisect_right(starts, number) - 1
        places.append((ids[index], number - starts[index]))
    return places
