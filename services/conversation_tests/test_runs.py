"""Starting a run of an agent's tests."""

from typing import Any

from models.schemas.agents import DEFAULT_CAPABILITY
from models.schemas.conversation_tests import NewTestRun
from models.schemas.targets import target_of
from models.tables.agents import Agent, AgentVersion
from models.tables.datasets import Dataset
from models.tables.experiments import Experiment
from scoring.evaluators.base import PinnedEvaluator
from scoring.evaluators.checks import GradedChecks, RuleChecks, models_of, takes_a_call
from scoring.values import digest
from services.agents import drafts, registry, versions
from services.conversation_tests import store
from services.conversation_tests.store import Test
from services.core import held_out
from services.core.caller import Caller
from services.core.errors import Forbidden, Invalid
from services.datasets import items
from services.experiments import lifecycle
from services.experiments.cases import CRITERIA, KIND, RULES
from services.experiments.experiment_items import Selection


async def start_tests(caller: Caller, name: str, request: NewTestRun, key: str | None = None) -> Experiment:
    asked = digest([KIND, name, request.model_dump()])
    agent = await caller.find(Agent, name, locked=True)
    if earlier := await lifecycle.started_with(caller, key, asked):
        return earlier
    tests = chosen(await store.all_tests(caller.db, agent), request)
    version = await version_to_test(caller, agent, request.version)
    dataset = await store.own_dataset(caller.db, agent)
    # A check's evaluator may have been edited since the test was stored.
    await items.replace_items(caller.db, dataset, {test.row.id: test.scenario.item() for test in tests})
    return await launch_tests(
        caller, agent, version, tests, request, dataset, dataset.revision, idempotency_key=key, request_digest=asked
    )


async def launch_tests(
    caller: Caller,
    agent: Agent,
    version: AgentVersion,
    tests: list[Test],
    request: NewTestRun,
    dataset: Dataset,
    revision: int,
    **settings: Any,
) -> Experiment:
    """`tests` are as they read in that revision of `dataset`."""
    _check_target(version, tests)
    offered = [capability["name"] for capability in version.capabilities]
    experiment = await lifecycle.outline(
        caller,
        version,
        dataset,
        request,
        kind=KIND,
        capability=DEFAULT_CAPABILITY if DEFAULT_CAPABILITY in offered else offered[0],
        evaluators=_evaluators(tests),
        repeats=request.repeats,
        **settings,
    )
    experiment.dataset_revision = revision
    await _note_judges(caller, experiment)
    await lifecycle.pin_user_models(caller.db, experiment, [test.scenario.user_settings for test in tests])
    if experiment.override:
        await _check_override(caller, agent, tests)
    return await lifecycle.launch(caller, experiment, version, Selection(item_ids={test.row.id for test in tests}))


def chosen(every: list[Test], request: NewTestRun) -> list[Test]:
    known, wanted = {test.row.id for test in every}, set(request.tests or ())
    for index, test_id in enumerate(request.tests or ()):
        if test_id not in known:
            raise Invalid(f"The agent has no test {test_id}.", f"tests.{index}")
    tests = [test for test in every if (not wanted or test.row.id in wanted) and request.origin in (None, test.origin)]
    if not tests:
        raise Invalid("There are no tests to run. Add one first.", "tests")
    return tests


async def version_to_test(caller: Caller, agent: Agent, number: int | None) -> AgentVersion:
    """By default the draft or, while nothing is live, the newest candidate. The agent's row must be locked."""
    if number is None and agent.live is not None:
        return await drafts.freeze_draft(caller, agent)
    if number is None and (candidates := await versions.runnable_versions(caller.db, agent)):
        return candidates[0]
    return await versions.runnable_version(caller.db, agent, number)


def _check_target(version: AgentVersion, tests: list[Test]) -> None:
    if not target_of(version.target).speaks_contract() and any(test.scenario.mode != "live" for test in tests):
        message = (
            "An endpoint that is called through a template would use its real tools, so it can run only live tests."
        )
        raise Invalid(message, "version")


async def _check_override(caller: Caller, agent: Agent, tests: list[Test]) -> None:
    """With real tools, an override could have the agent send a test's content anywhere."""
    redacted = await held_out.redacted_tests(caller, agent.id)
    if barred := [test.row.id for test in tests if test.row.id in redacted and test.scenario.mode == "live"]:
        raise Forbidden(f"A builder may not run these held-out tests with an override: {barred}. Leave them out.")


def _evaluators(tests: list[Test]) -> list[PinnedEvaluator]:
    pinned: list[PinnedEvaluator] = [{"name": RULES, "kind": RuleChecks.kind, "version": 1, "config": {}}]
    if graded := [check for test in tests for check in test.scenario.checks if takes_a_call(check)]:
        models = sorted({model for check in graded for model in models_of(check)})
        pinned.append({"name": CRITERIA, "kind": GradedChecks.kind, "version": 1, "config": {"models": models}})
    return pinned


async def _note_judges(caller: Caller, experiment: Experiment) -> None:
    """Labels go by the model that judged, and its name may later stand for another."""
    for pinned in experiment.evaluators:
        if pinned["name"] == CRITERIA:
            pinned["models"] = registry.meanings(await registry.models_for(caller.db, experiment))
