"""An experiment's goal: the figure that gives its verdict, stops it early, and ranks it in a sweep."""

from collections.abc import Collection, Iterator, Sequence

from models.schemas.experiments import Goal, Summary
from models.tables.experiments import Experiment
from scoring.comparison import ITEMS, Figure
from scoring.evaluators import from_pinned
from services.core.database import Session
from services.core.errors import Invalid
from services.runs import scores

# The name of whole items' pass rate, for an eval whose default goal is something else.
ITEMS_PASSED = "items_passed"


def figure_of(summary: Summary) -> Figure:
    return Figure(summary.goal.kind, summary.goal.name) if summary.goal else ITEMS


def _candidates(summary: Summary) -> Iterator[Goal]:
    """All that can be better or worse. A score's mean comes before its pass rate, since it tells more."""
    for name, score in summary.scores.items():
        if score.lower_is_better is not None:
            yield Goal(
                kind="preferences" if score.is_preference else "means",
                name=name,
                value=score.mean,
                interval=score.mean_interval,
                lower_is_better=score.lower_is_better,
            )
    for name, metric in summary.metrics.items():
        yield Goal(kind="metrics", name=name, **metric.model_dump(exclude={"problem", "of_class"}))
    for name, score in summary.scores.items():
        if score.rate is not None:
            yield Goal(kind="scores", name=name, value=score.rate, interval=score.interval)


async def aliases_of(db: Session, experiment: Experiment, wanted: Collection[str]) -> dict[str, str]:
    """For each of these names that is an evaluator's and no score's: its score, if it gives only one."""
    stored = {from_pinned(each).own_name: each["name"] for each in experiment.evaluators}
    stored |= {each["name"]: each["name"] for each in experiment.evaluators}
    if not (asked := [name for name in wanted if name in stored and name not in experiment.score_names]):
        return {}
    given = await scores.names_by_evaluator(db, experiment.id)
    lone = {name: given[stored[name]][0] for name in asked if len(given.get(stored[name], ())) == 1}
    taken = {score for names in given.values() for score in names}
    return {
        name: f"{stored[name]}.{score}" if score in experiment.clashes else score
        for name, score in lone.items()
        if name not in taken
    }


async def goal_in(db: Session, experiment: Experiment, summary: Summary, wanted: str | None) -> Goal | None:
    """None stands for items passed. A goal that nothing gave has no value."""
    candidates = list(_candidates(summary))
    if wanted is None or wanted == ITEMS_PASSED:
        has_verdicts = any(each.kind == "scores" for each in candidates)
        return None if wanted or has_verdicts else next(iter(candidates), None)
    name = (await aliases_of(db, experiment, [wanted])).get(wanted, wanted)
    return next((each for each in candidates if each.name == name), Goal(kind="means", name=name))


def check(experiment: Experiment) -> None:
    """Refuse a goal that none of its evaluators could give, before anything is spent."""
    evaluators, goal = list(map(from_pinned, experiment.evaluators)), experiment.goal
    known = [ITEMS_PASSED, *experiment.score_names]
    names = [*known, *(name for each in evaluators for name in (each.name, each.own_name))]
    if goal is not None and goal not in names and not any(each.may_give(goal) for each in evaluators):
        raise Invalid(f"No score or metric has this name. There are: {', '.join(known)}.", "goal")


def preferences_of(experiment: Experiment) -> Sequence[str]:
    """The names of its pairwise scores."""
    return [
        f"{each.name}.{name}" if name in experiment.clashes else name
        for each in map(from_pinned, experiment.evaluators)
        if each.is_relative
        for name in each.score_names(None)
    ]


async def to_bet_on(db: Session, experiment: Experiment, baseline: Experiment) -> Figure:
    """The goal of an experiment that has no results yet, going by its baseline's."""
    goal = await goal_in(db, baseline, Summary(**baseline.progress.summary or {}), experiment.goal)
    figure = Figure(goal.kind, goal.name) if goal else ITEMS
    if figure.name in preferences_of(experiment):
        return Figure("preferences", figure.name)
    if goal and (goal.kind not in ("scores", "means") or goal.value is None):
        message = f"It needs a goal that each item has a value for, and the baseline has none for {goal.name}."
        raise Invalid(message, "stop_early")
    return figure
