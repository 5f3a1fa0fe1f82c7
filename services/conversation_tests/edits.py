"""Adding and changing tests and their checks: secrets are redacted, and each check must suit its test.

Whatever saves needs the agent's row locked.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from models.schemas.conversation_tests import AppliedTests, Check, NewTest, TestChange, TestFile
from models.tables.agents import Agent, Model
from models.tables.conversations import AgentTest
from models.tables.evals import Evaluator
from scoring.evaluators import checks
from scoring.redaction import Redactor
from scoring.scores import Case
from scoring.transcripts import answered_part, parse_ignored, recording_of, said_by, transcript_of
from scoring.values import json_equal
from services.conversation_tests import erasure, store
from services.conversation_tests.erasure import forget_fixes
from services.conversation_tests.store import Test
from services.core.caller import Caller, save
from services.core.errors import Invalid, NotFound, checking, within
from services.core.held_out import redacted_with
from services.core.secrets import redactor
from services.datasets import items
from services.evaluators.evals import check_user
from services.evaluators.evaluators import pinned_copy
from services.experiments.cases import MODES, Scenario
from services.production import conversations

# What only some types of test have.
_ONLY_FOR = {
    "says": ("simulated", "live"),
    "user": ("simulated",),
    "tools": ("simulated",),
    "world": ("simulated",),
    "state": ("simulated",),
    "ignore": ("conversation",),
    "recorded_holds": ("simulated", "conversation"),
}
MOST_CHECKS = 100


async def new_test(caller: Caller, agent: Agent, request: NewTest, test_id: int) -> Test:
    """The test that a request describes, checked and unsaved."""
    test = Test(AgentTest(agent_id=agent.id, id=test_id), Scenario(MODES[request.type]))
    if (request.conversation is None) == (request.type == "conversation"):
        raise Invalid("A test of the type `conversation` names one, and no other type does.", "conversation")
    if request.conversation is not None:
        await _copy_conversation(caller, agent, test, request.conversation)
    await apply(caller, test, request, request.model_fields_set)
    return test


async def as_proposed(caller: Caller, agent: Agent, request: NewTest) -> dict[str, Any]:
    """The request, once it is known to make a test, with its secrets redacted."""
    scenario = (await new_test(caller, agent, request, 0)).scenario
    written = request.model_dump(exclude_unset=True)
    redacted = {name: getattr(scenario, name) for name in ("tools", "state", "recorded_holds") if written.get(name)}
    return written | redacted | {"checks": list(map(as_written, scenario.checks))}


def as_written(check: dict[str, Any]) -> dict[str, Any]:
    """A stored check, as a new test would give it."""
    return {name: value for name, value in check.items() if name not in ("id", "pinned")}


async def _copy_conversation(caller: Caller, agent: Agent, test: Test, conversation_id: int) -> None:
    conversation = await conversations.find_conversation(caller, agent, conversation_id, field="conversation")
    if conversation.tool_calls == "purged":
        raise Invalid("Its tool calls were purged after 90 days, so it cannot be replayed.", "conversation")
    with checking("conversation"):
        transcript = answered_part(transcript_of(conversation.messages))
    if not transcript:
        raise Invalid("No message of the person's got an answer, so there is nothing to replay.", "conversation")
    rounds = sum(message["role"] == "assistant" for message in conversation.messages)
    test.row.conversation_id, test.row.session_id = conversation.id, conversation.session_id
    test.row.recording = {"transcript": transcript, "rounds": rounds}
    test.scenario = Scenario("replay", said_by("user", transcript), tools=recording_of(transcript))
    test.scenario.recorded_holds = conversation.holds


async def apply(caller: Caller, test: Test, request: NewTest | TestChange, given: set[str]) -> None:
    """Give the test those fields of the request."""
    redact, kind = redactor(caller.environment_id), test.scenario.type
    values = request.model_dump(exclude_unset=True) | request.model_dump(include={"user"})
    changes: dict[str, Any] = {}
    for name in given & _ONLY_FOR.keys():
        if kind in _ONLY_FOR[name]:
            changes[name] = _redacted(name, values.get(name) or getattr(Scenario(""), name), redact)
        elif values.get(name):
            raise Invalid(f"A {kind} test cannot have this; only {' and '.join(_ONLY_FOR[name])} tests do.", name)
    test.scenario = replace(test.scenario, **changes)
    _check_scenario(test.scenario)
    if request.user:
        await check_user(caller, request.user)
    if "checks" in given:
        test.scenario.checks = await _checks(caller, test, request.checks)
    elif "says" in given:
        for index, check in enumerate(test.scenario.checks):
            with checking(f"checks.{index}"):
                checks.filled(check, test.scenario.says)
    for name in given & {"name", "held_out"}:
        setattr(test.row, name, getattr(request, name))


def _redacted(field: str, entries: Any, redact: Redactor) -> Any:
    if field == "recorded_holds":
        # A hold's own `key` only names it.
        return [{name: redact(value) for name, value in hold.items()} for hold in entries]
    return redact(entries) if field in ("tools", "state") else entries


def _check_scenario(scenario: Scenario) -> None:
    if scenario.state and not scenario.world:
        raise Invalid("A starting state is for a world. Name one, as in `world: shop.py:Shop`.", "state")
    if scenario.says and scenario.user:
        raise Invalid("Give either the messages that the person says, or a user for a model to play.", "user")
    if not scenario.says and not scenario.user:
        raise Invalid("Give at least one message that the person says.", "says")
    for index, path in enumerate(scenario.ignore):
        with checking("ignore"):
            parse_ignored(path, str(index))


async def _checks(caller: Caller, test: Test, requested: list[Check]) -> list[dict[str, Any]]:
    """A check keeps its id if it names that id, or reads as a saved one does."""
    unclaimed = {check["id"]: check for check in test.scenario.checks}
    named = {check.id for check in requested}
    result = []
    for index, each in enumerate(requested):
        field = f"checks.{index}"
        if each.id is not None and each.id not in unclaimed:
            raise Invalid("The test has no such check, or it is listed twice. A new check has no id.", f"{field}.id")
        check = await held_to(caller, test, each.model_dump(exclude_unset=True), unclaimed.get(each.id), field)
        alike = (key for key, old in unclaimed.items() if json_equal(checks.substance(old), checks.substance(check)))
        check_id = each.id or next((key for key in alike if key not in named), None) or next_check_id(test)
        unclaimed.pop(check_id, None)
        result.append(check | {"id": check_id})
    return result


def next_check_id(test: Test) -> str:
    """It is also the name of the check's score, which outlasts the test, so it holds no content."""
    test.row.last_check += 1
    return f"check-{test.row.id}-{test.row.last_check}"


async def held_to(
    caller: Caller, test: Test, written: dict[str, Any], saved: dict[str, Any] | None, field: str = ""
) -> dict[str, Any]:
    """The check as it is stored, if this test can have it. `saved` is the one that it replaces."""
    check = {name: value for name, value in written.items() if name == "value" or value is not None}
    prefix = f"{field}." if field else ""
    if saved is not None and check.get("op") != saved["op"]:
        raise Invalid(f"A check keeps its type, here {saved['op']}. Remove it and add another.", f"{prefix}op")
    with checking(field):
        checks.read_check(check)
        checks.filled(check, test.scenario.says)
    if "path" in check and "value" in check:
        redact = redactor(caller.environment_id)
        check["value"] = redact.placeholder(check["value"]) if checks.names_a_secret(check) else redact(check["value"])
    if check["op"] == checks.JUDGED:
        await caller.find(Model, check["model"], field=f"{prefix}model")
    if check["op"] == checks.EVALUATOR:
        evaluator = await caller.find(Evaluator, check["evaluator"], field=f"{prefix}evaluator")
        check |= {"evaluator": evaluator.name, "pinned": pinned_copy(evaluator)}
    if check["op"] == "no_divergence" and test.scenario.mode == "live":
        raise Invalid("A live test has no script or recording to diverge from.", f"{prefix}op")
    if check["op"] in checks.OF_STATE and not test.scenario.world:
        raise Invalid("This check reads the state of a world, and the test has no `world`.", f"{prefix}op")
    if test.row.recording is not None:
        recorded = Case(None, None, None, None, redactor=redactor(caller.environment_id), **test.row.recording)
        passed, reason = checks.verdict_on(check, recorded)
        if passed is False:
            raise Invalid(f"The recorded conversation itself fails this check. {reason}", field or "op")
    return check


async def add_test(caller: Caller, agent: Agent, request: NewTest) -> Test:
    test = await new_test(caller, agent, request, (await store.own_dataset(caller.db, agent)).last_item_id + 1)
    await _save_new(caller, agent, test, None)
    return test


async def _save_new(caller: Caller, agent: Agent, test: Test, origin: str | None) -> None:
    dataset = await store.own_dataset(caller.db, agent)
    await items.add_with_ids(caller.db, dataset, {test.row.id: test.scenario.item()}, origin)
    await save(caller.db, test.row)
    if test.row.held_out:
        await _forget_fixes_of_held_out(caller, agent, test)


async def _forget_fixes_of_held_out(caller: Caller, agent: Agent, test: Test) -> None:
    await forget_fixes(caller.db, agent, await redacted_with(caller.db, test.row))


async def _store(caller: Caller, agent: Agent, test: Test) -> bool:
    dataset = await store.own_dataset(caller.db, agent)
    return bool(await items.replace_items(caller.db, dataset, {test.row.id: test.scenario.item()}))


async def change_test(caller: Caller, agent: Agent, test: Test, change: TestChange, given: set[str]) -> None:
    await _save_change(caller, agent, test, await _changed(caller, test, change, given))


async def _changed(caller: Caller, test: Test, change: NewTest | TestChange, given: set[str]) -> Test:
    """An unsaved copy of the test, with those fields of the request."""
    copy = replace(test, row=AgentTest(**test.row.model_dump()))
    await apply(caller, copy, change, given)
    return copy


async def _save_change(caller: Caller, agent: Agent, test: Test, changed: Test) -> bool:
    """Whether anything differed."""
    name, held_out = test.row.name, test.row.held_out
    test.row.sqlmodel_update(changed.row.model_dump(include={"name", "held_out", "last_check"}))
    test.scenario = changed.scenario
    if test.row.held_out and not held_out:
        await _forget_fixes_of_held_out(caller, agent, test)
    return await _store(caller, agent, test) or (name, held_out) != (test.row.name, test.row.held_out)


def _find_check(test: Test, check_id: str) -> dict[str, Any]:
    for check in test.scenario.checks:
        if check["id"] == check_id:
            return check
    raise NotFound(f"Test {test.row.id} has no check {check_id!r}.")


async def add_check(caller: Caller, agent: Agent, test: Test, request: Check) -> None:
    if len(test.scenario.checks) >= MOST_CHECKS:
        raise Invalid(f"A test may have at most {MOST_CHECKS} checks.")
    check = await held_to(caller, test, request.model_dump(exclude_unset=True), None)
    test.scenario.checks.append(check | {"id": next_check_id(test)})
    await _store(caller, agent, test)


async def change_check(caller: Caller, agent: Agent, test: Test, check_id: str, change: Check) -> None:
    saved = _find_check(test, check_id)
    written = saved | change.model_dump(exclude_unset=True, exclude={"id"})
    edited = await held_to(caller, test, written, saved)
    test.scenario.checks = [edited if check is saved else check for check in test.scenario.checks]
    await _store(caller, agent, test)


async def remove_check(caller: Caller, agent: Agent, test: Test, check_id: str) -> None:
    test.scenario.checks.remove(_find_check(test, check_id))
    await _store(caller, agent, test)


@dataclass
class FilePlan:
    """What makes the tests that came from a file match it."""

    # Each of the file's tests, unsaved, and the stored one that it replaces.
    tests: list[tuple[Test, Test | None]]
    # The stored ones that the file no longer has.
    dropped: list[Test]


async def plan_file(
    caller: Caller, agent: Agent, wanted: Sequence[NewTest], origins: Collection[str], known_ids: Mapping[str, int]
) -> FilePlan:
    """Tests are matched by name. A new one gets its id from `known_ids` or else the next free one. Saves nothing."""
    made = {test.row.name: test for test in await store.all_tests(caller.db, agent) if test.origin in origins}
    dataset = await store.find_dataset(caller.db, agent)
    free_ids = count(dataset.last_item_id + 1 if dataset else 1)
    planned: dict[str, tuple[Test, Test | None]] = {}
    for index, each in enumerate(wanted):
        with within(f"tests.{index}"):
            if each.name in planned:
                raise Invalid("Two tests of one file cannot share a name.", "name")
            stored = made.get(each.name)
            if stored and (stored.scenario.type, stored.row.conversation_id) == (each.type, each.conversation):
                # A test that someone held out by hand stays so, unless the file says otherwise.
                given = {"says", "user", "tools", "world", "state", "ignore", "checks"} | each.model_fields_set
                given |= {"recorded_holds"} if each.type == "simulated" else set()
                planned[each.name] = await _changed(caller, stored, each, given), made.pop(each.name)
            else:
                test_id = known_ids.get(each.name) or next(free_ids)
                planned[each.name] = await new_test(caller, agent, each, test_id), None
    return FilePlan(list(planned.values()), list(made.values()))


async def apply_plan(caller: Caller, agent: Agent, plan: FilePlan, origin: str) -> AppliedTests:
    changed = len(plan.dropped)
    for test, stored in plan.tests:
        if stored is None:
            await _save_new(caller, agent, test, origin)
        changed += stored is None or await _save_change(caller, agent, stored, test)
    for test in plan.dropped:
        await erasure.remove_test(caller.db, agent, replace(test, origin=origin))
    return AppliedTests(ids=[test.row.id for test, _ in plan.tests], changed=changed)


async def follow_worlds(caller: Caller, agent: Agent, hosted: Sequence[dict[str, Any]]) -> None:
    """Tests that no file has, such as frozen ones, move to a world's new code, since nothing hosts the old any more."""
    by_name = {world["name"]: world for world in hosted}
    for test in await store.all_tests(caller.db, agent) if hosted else ():
        world = test.scenario.world
        if test.origin is None and world and world not in hosted and world["name"] in by_name:
            test.scenario.world = by_name[world["name"]]
            await _store(caller, agent, test)


async def apply_file(caller: Caller, agent: Agent, file: TestFile) -> AppliedTests:
    """Make the tests that came from a file match it. Doing so again changes nothing."""
    return await apply_plan(caller, agent, await plan_file(caller, agent, file.tests, [file.origin], {}), file.origin)
