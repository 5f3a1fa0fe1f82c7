"""From a request to a test that may be saved: secrets hidden, and every check held to the test."""

from dataclasses import replace
from typing import Any

from models.shapes.agent_tests import Check, NewTest, TestChange
from models.tables.agents import Agent
from models.tables.conversations import AgentTest
from models.tables.registry import Model
from scoring import checks
from scoring.hiding import Hider
from scoring.scripts import parse_ignored
from scoring.transcripts import answered_part, calls_in, said_by, transcript_of
from scoring.values import json_equal
from services import conversations
from services.agent_tests.scenario import MODES, Scenario
from services.agent_tests.store import Test
from services.caller import Caller
from services.errors import Invalid, checking
from services.secrets import hider

# What only some types of test have.
_ONLY_FOR = {
    "says": ("simulated", "live"),
    "tools": ("simulated",),
    "ignore": ("conversation",),
    "recorded_holds": ("simulated", "conversation"),
}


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
    checked = [{name: value for name, value in check.items() if name != "id"} for check in scenario.checks]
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
    hide, kind = hider(caller.environment_id), test.scenario.type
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


def _hidden(field: str, entries: list[Any], hide: Hider) -> Any:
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
        hide = hider(caller.environment_id)
        check["value"] = hide.placeholder(check["value"]) if checks.names_a_secret(check) else hide(check["value"])
    if check["op"] == checks.JUDGED:
        await caller.find(Model, check["model"], field=f"{prefix}model")
    if check["op"] == "no_divergence" and test.scenario.mode == "live":
        raise Invalid("A live test has no script or recording to diverge from.", f"{prefix}op")
    if test.row.recording is not None:
        passed, reason = checks.verdict_on(
            check, checks.Evidence(**test.row.recording, hider=hider(caller.environment_id))
        )
        if passed is False:
            raise Invalid(f"The recorded conversation itself fails this check. {reason}", field or "op")
    return check
