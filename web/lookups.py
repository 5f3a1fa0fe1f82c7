"""What several pages read from the services in the same way."""

from dataclasses import dataclass
from typing import Any

from models.schemas.agents import AgentView
from models.schemas.base import Paging
from models.schemas.comparisons import Comparison
from models.schemas.evals import EvaluatorView, EvalView
from models.schemas.experiments import ExperimentView
from models.tables.agents import Agent
from models.tables.base import FileEntry, Named
from models.tables.evals import Evaluator
from models.tables.experiments import Experiment
from services.agents import versions
from services.agents.versions import VersionNumber
from services.core.caller import Caller, page_of
from services.core.errors import NotFound
from services.experiments import comparisons, views
from web import formats
from web.visits import EVERYTHING, PageVisit


async def names(visit: PageVisit, table: type[Named]) -> list[str]:
    return sorted((await page_of(visit.caller, table, EVERYTHING, lambda row: row.name)).items)


async def choices(visit: PageVisit, table: type[FileEntry]) -> list[tuple[str, str]]:
    """Each name, with a label that has the project."""

    def choice(row: FileEntry) -> tuple[str, str]:
        return row.name, f"{formats.plain_name(row)} ({row.project})" if row.project else row.name

    return sorted((await page_of(visit.caller, table, EVERYTHING, choice)).items)


@dataclass(frozen=True)
class EvalStanding:
    eval: EvalView
    latest: ExperimentView | None


async def standings(caller: Caller, found: list[EvalView]) -> list[EvalStanding]:
    return [EvalStanding(each, await latest_experiment(caller, of_eval=each.name)) for each in found]


async def latest_experiment(caller: Caller, **where: Any) -> ExperimentView | None:
    page = await views.list_experiments(caller, Paging(1), kind="eval", **where)
    return next(iter(page.items), None)


async def comparison_of(caller: Caller, experiment: Experiment, other: str | None = None) -> Comparison | None:
    """None when no other experiment is named and there is no baseline."""
    try:
        return await comparisons.compare(caller, experiment, other)
    except NotFound:
        if other is not None:
            raise
        return None


async def version_choices(visit: PageVisit, agent: Agent, among: list[VersionNumber] | None = None) -> dict[str, Any]:
    """For `versioning.picker`: the `versions` that can run, and in full the one that is `picked`, if there is one."""
    offered = await versions.runnable_numbers(visit.caller.db, agent) if among is None else among
    number = visit.choice("version", [str(each.version) for each in offered])
    picked = await versions.find_version(visit.caller.db, agent, int(number)) if number else None
    return {"versions": offered, "picked": picked and versions.view(agent, picked)}


async def all_agents(caller: Caller) -> list[AgentView]:
    return (await page_of(caller, Agent, EVERYTHING, AgentView.model_validate)).items


async def all_evaluators(caller: Caller) -> list[EvaluatorView]:
    return (await page_of(caller, Evaluator, EVERYTHING, EvaluatorView.model_validate)).items
