"""Adding and changing tests and their checks: secrets hidden, and every check held to its test.

Whatever saves needs the agent's row locked.
"""

from dataclasses import replace
from typing import Any

from models.schemas.conversation_tests import AppliedTests, Check, NewTest, TestChange, TestFile
from models.tables.agents import Agent, Model
from models.tables.conversations import AgentTest
from models.tables.evals import Evaluator
from scoring.evaluators import checks
from scoring.redaction import Redactor
from scoring.scores import Case
from scoring.transcripts import answered_part, calls_in, parse_ignored, said_by, transcript_of
from scoring.values import json_equal
from services.conversation_tests import erasure, store
from services.conversation_tests.erasure import forget_fixes
from services.conversation_tests.store import Test
from services.core.caller import Caller, save
from services.core.errors import Invalid, NotFound, checking, within
from services.core.held_out import sealed_with
from services.core.secrets import redactor
from services.datasets import items
from services.evaluators.evaluators import pinned_copy
from services.experiments.cases import MODES, Scenario
from services.production import conversations

# What only some types of test have.
_ONLY_FOR = {
    "says": ("simulated", "live"),
    "tools": ("simulated",),
    "ignore": ("conversation",),
    "recorded_holds": ("simulated", "conversation"),
}
MOST_CHECKS = 100


async def new_test(caller: Caller, agent: Agent, request: NewTest, test_id: int) -> Test:
    """Saves nothing."""
    test = Test(AgentTest(agent_id=agent.id, id=test_id), Scenario(MODES[request.type]))
    if (request.conversation is None) == (request.type == "conversation"):
        raise Invalid("A test of the type `conversation` names one, and no other type does.", "conversation")
    if request.conversation is not None:
        await _copy_conversation(caller, agent, test, request.conversation)
    await apply(caller, test, request, request.model_fields_set)
    return test


async def as_proposed(caller: Caller, agent: Agent, request: NewTest) -> dict[str, Any]:
    """The request, once it is known to make a test, with its secrets hidden."""
    scenario = (await new_test(caller, agent, request, 0)).scenario
    written = request.model_dump(exclude_unset=True)
    checked = [
        {name: value for name, value in check.items() if name not in ("id", "pinned")} for check in scenario.checks
    ]
    hidden = {name: getattr(scenario, name) for name in ("tools", "recorded_holds") if written.get(name)}
    return written | hidden | {"checks": checked}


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
    test.scenario = Scenario("replay", said_by("user", transcript), tools=calls_in(transcript))
    test.scenario.recorded_holds = conversation.holds


async def apply(caller: Caller, test: Test, request: NewTest | TestChange, given: set[str]) -> None:
    """Give the test those fields of the request."""
    hide, kind = redactor(caller.environment_id), test.scenario.type
    values = request.model_dump(exclude_unset=True)
    changes: dict[str, Any] = {}
    for name in given & _ONLY_FOR.keys():
        if kind in _ONLY_FOR[name]:
            changes[name] = _hidden(name, values.get(name, []), hide)
        elif values.get(name):
            raise Invalid(f"A {kind} test cannot have this; only {' and '.join(_ONLY_FOR[name])} tests do.", name)
    test.scenario = replace(test.scenario, **changes)
    _check_scenario(test.scenario)
    if "checks" in given:
        test.scenario.checks = await _checks(caller, test, request.checks)
    elif "says" in given:
        for index, check in enumerate(test.scenario.checks):
            with checking(f"checks.{index}"):
                checks.filled(check, test.scenario.says)
    for name in given & {"name", "held_out"}:
        setattr(test.row, name, getattr(request, name))


def _hidden(field: str, entries: list[Any], hide: Redactor) -> Any:
    if field == "recorded_holds":
        # A hold's own `key` only names it.
        return [{name: hide(value) for name, value in hold.items()} for hold in entries]
    return hide(entries) if field == "tools" else entries


def _check_scenario(scenario: Scenario) -> None:
    if scenario.mode == "live" and len(scenario.says) != 1:
        raise Invalid("A live test carries exactly one message.", "says")
    if not scenario.says:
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
    if check["op"] == "tool_sent":
        hide = redactor(caller.environment_id)
        check["value"] = hide.placeholder(check["value"]) if checks.names_a_secret(check) else hide(check["value"])
    if check["op"] == checks.JUDGED:
        await caller.find(Model, check["model"], field=f"{prefix}model")
    if check["op"] == checks.EVALUATOR:
        check["pinned"] = pinned_copy(await caller.find(Evaluator, check["evaluator"], field=f"{prefix}evaluator"))
    if check["op"] == "no_divergence" and test.scenario.mode == "live":
        raise Invalid("A live test has no script or recording to diverge from.", f"{prefix}op")
    if test.row.recording is not None:
        recorded = Case(None, None, None, None, redactor=redactor(caller.environment_id), **test.row.recording)
        passed, reason = checks.verdict_on(check, recorded)
        if passed is False:
            raise Invalid(f"The recorded conversation itself fails this check. {reason}", field or "op")
    return check


async def add_test(caller: Caller, agent: Agent, request: NewTest, origin: str | None = None) -> Test:
    dataset = await store.own_dataset(caller.db, agent)
    test = await new_test(caller, agent, request, dataset.last_item_id + 1)
    await items.add_items(caller.db, dataset, [test.scenario.item()], origin)
    await save(caller.db, test.row)
    if test.row.held_out:
        await _forget_fixes_of_held_out(caller, agent, test)
    return test


async def _forget_fixes_of_held_out(caller: Caller, agent: Agent, test: Test) -> None:
    await forget_fixes(caller.db, agent, await sealed_with(caller.db, test.row))


async def _store(caller: Caller, agent: Agent, test: Test) -> bool:
    dataset = await store.own_dataset(caller.db, agent)
    return bool(await items.replace_items(caller.db, dataset, {test.row.id: test.scenario.item()}))


async def change_test(caller: Caller, agent: Agent, test: Test, change: NewTest | TestChange, given: set[str]) -> bool:
    """Whether anything changed."""
    name, held_out = test.row.name, test.row.held_out
    await apply(caller, test, change, given)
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


async def apply_file(caller: Caller, agent: Agent, file: TestFile, *, remove_others: bool = True) -> AppliedTests:
    """Make the tests that came from a file match it, by name. Doing so again changes nothing."""
    made = {test.row.name: test for test in await store.all_tests(caller.db, agent) if test.origin == file.origin}
    ids: dict[str, int] = {}
    changed = 0
    for index, wanted in enumerate(file.tests):
        with within(f"tests.{index}"):
            if wanted.name in ids:
                raise Invalid("Two tests of one file cannot share a name.", "name")
            test = made.get(wanted.name)
            if test and (test.scenario.type, test.row.conversation_id) == (wanted.type, wanted.conversation):
                # A test that someone held out by hand stays so, unless the file says otherwise.
                given = {"says", "tools", "ignore", "checks"} | wanted.model_fields_set
                given |= {"recorded_holds"} if wanted.type == "simulated" else set()
                changed += await change_test(caller, agent, made.pop(wanted.name), wanted, given)
            else:
                test, changed = await add_test(caller, agent, wanted, file.origin), changed + 1
            ids[wanted.name] = test.row.id
    removed = list(made.values()) if remove_others else []
    for test in removed:
        await erasure.remove_test(caller.db, agent, test)
    return AppliedTests(ids=list(ids.values()), changed=changed + len(removed))
