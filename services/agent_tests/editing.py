"""Adding and changing tests and their checks. Everything here needs the agent's row locked."""

from typing import Any

from models.shapes.agent_tests import AppliedTests, Check, NewTest, TestChange, TestFile
from models.tables.agents import Agent
from services import items
from services.agent_tests import composing, erasing, store
from services.agent_tests.store import Test
from services.applying.naming import within
from services.builder.forgetting import forget_fixes
from services.caller import Caller, save
from services.errors import Invalid, NotFound
from services.held_out import sealed_with

MOST_CHECKS = 100


async def add_test(caller: Caller, agent: Agent, request: NewTest, origin: str | None = None) -> Test:
    dataset = await store.own_dataset(caller.db, agent)
    test = await composing.new_test(caller, agent, request, dataset.last_item_id + 1)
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
    await composing.apply(caller, test, change, given)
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
    check = await composing.held_to(caller, test, request.model_dump(exclude_unset=True), None)
    test.scenario.checks.append(check | {"id": composing.next_check_id(test)})
    await _store(caller, agent, test)


async def change_check(caller: Caller, agent: Agent, test: Test, check_id: str, change: Check) -> None:
    saved = _find_check(test, check_id)
    written = saved | change.model_dump(exclude_unset=True, exclude={"id"})
    edited = await composing.held_to(caller, test, written, saved)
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
        await erasing.remove_test(caller.db, agent, test)
    return AppliedTests(ids=list(ids.values()), changed=changed + len(removed))
