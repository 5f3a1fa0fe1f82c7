"""Labels: the scores that people give runs. Each person has their own, and one that settles a dispute outranks them."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from models.schemas.base import Page
from models.schemas.feedback import GivenScore, NewScore
from models.tables.base import now
from models.tables.runs import StoredScore, person_key
from scoring.labels import majority
from scoring.scores import Score
from services.annotations.verdicts import Verdict, verdicts_at
from services.core.caller import Caller
from services.core.database import lock
from services.core.errors import Conflict, Invalid, NotFound
from services.experiments import cases, results
from services.production import feedback, runs
from services.runs import scores
from services.runs.ids import in_experiment


def result_of(label: StoredScore) -> Hashable:
    """What people must agree on. Two numbers on the same side of a threshold are one result."""
    return next((each for each in (label.passed, label.label, label.value) if each is not None), None)


class Opinions:
    """All the labels on one question about one case."""

    def __init__(self, labels: Iterable[StoredScore]) -> None:
        in_order = sorted(labels, key=lambda label: (label.created_at, label.id))
        # Each person's newest.
        self.own = list({label.person: label for label in in_order if not label.settles}.values())
        self.settlement = next((label for label in reversed(in_order) if label.settles), None)

    @property
    def standing(self) -> StoredScore | None:
        """The label that counts: the settlement, or else one of the majority's. A tie has none."""
        most = majority([result_of(label) for label in self.own])
        return self.settlement or next((label for label in reversed(self.own) if result_of(label) == most), None)

    @property
    def is_disputed(self) -> bool:
        return self.settlement is None and len({result_of(label) for label in self.own}) > 1


def person_of(caller: Caller) -> str:
    return person_key(caller.account_id, caller.token_id, caller.name)


async def lock_run(caller: Caller, run_id: str) -> None:
    """Check that the run can be labelled, and keep others from labelling it until the transaction ends."""
    if not (place := in_experiment(run_id)):
        await feedback.find_run(caller, run_id, None)
        return
    found = await results.find_run(caller, *place)
    if found.experiment.kind not in ("eval", cases.KIND):
        raise Conflict(f"Only an eval's or a test's run takes labels, and this is of kind {found.experiment.kind!r}.")
    if found.row.state != "done":
        raise Conflict(f"The run {run_id} is still going on. Wait for it to end.")
    await lock(caller.db, f"labels {run_id}")


async def store(
    caller: Caller, run_id: str, given: Sequence[Score], judged: Sequence[Verdict] = (), **about: Any
) -> list[StoredScore]:
    """The caller's labels on a run that is locked.

    `judged` has the run's verdicts, if they have been read. `about` has more of the labels' columns.
    """
    if place := in_experiment(run_id):
        judged = judged or (await verdicts_at(caller, [run_id]))[run_id]
    case_keys = {verdict.name: verdict.identity.case_key for verdict in judged}
    about |= {"run_id": run_id, "experiment_id": place and place[0], "environment_id": caller.environment_id}
    about |= {"source": "person", "account_id": caller.account_id, "token_id": caller.token_id, "given_by": caller.name}
    rows = [
        StoredScore(
            **about,
            **{part: getattr(score, part) for part in ("name", "passed", "value", "label", "reason")},
            case_key=case_keys.get(score.name),
            created_at=now(),
        )
        for score in given
    ]
    return await scores.give(caller.db, rows)


async def label_run(caller: Caller, run_id: str, request: NewScore) -> GivenScore:
    """A label that the caller gives a run of their own choosing."""
    if request.user is not None:
        raise Invalid("A person's label is the caller's own. Only an end user's feedback names a `user`.", "user")
    if is_experiments(run_id, request):
        await lock_run(caller, run_id)
    else:
        run_id = (await feedback.find_run(caller, run_id, request.agent)).id
    score = Score(request.name, request.passed, request.reason or "", value=request.value, label=request.label)
    [stored] = await store(caller, run_id, [score])
    return scores.given_view(stored)


def is_experiments(run_id: str, request: NewScore) -> bool:
    """A sender's own id may look much like that of an experiment's run."""
    return request.agent is None and run_id.startswith("exp_") and in_experiment(run_id) is not None


async def list_scores(caller: Caller, run_id: str) -> Page[GivenScore]:
    """All scores of a run, with who gave each."""
    if place := in_experiment(run_id):
        found = await results.find_run(caller, *place)
        if found.redacted or found.row.state != "done":
            return Page(items=[])
    else:
        await runs.find_run(caller, run_id)
    return Page(items=[scores.given_view(row) for row in await scores.rows_of(caller.db, run_id)])


async def remove_score(caller: Caller, run_id: str, score_id: int) -> None:
    """A label or feedback. An evaluator's score has no id, and so cannot be removed."""
    rows = await scores.rows_of(caller.db, run_id)
    row = next((row for row in rows if (row.id, row.environment_id) == (score_id, caller.environment_id)), None)
    if row is None:
        raise NotFound(f"The run {run_id!r} has no label or feedback with id {score_id}.")
    await caller.db.delete(row)
