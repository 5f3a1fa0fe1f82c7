"""An agent's Tests and Runs tabs."""

import pytest
from playwright.sync_api import expect

from tests.support.conversations import add_test, pending_hold, run_tests, says, start_tests
from tests.support.production import report, run
from tests.web.shop import FIXED_PROMPT, LONG_ID, MARKUP, ONE_REFUND, SCRIPT, add_conversation, add_shop, controls

TESTS, RUNS = "/agents/agent/tests", "/agents/agent/test-runs"


def add_refund_test(api, **test):
    test = {"name": "A broken lamp is refunded once", "says": ["My lamp arrived broken."], "tools": SCRIPT, **test}
    return add_test(api, ONE_REFUND, says("refunded"), **test)


def begin_a_test(tab, kind, name):
    tab.page.locator("summary", has_text="Add test").click()
    tab.press(kind)
    tab.field("Name").fill(name)


def test_a_scripted_test_is_saved_as_typed_and_survives_an_edit(tab, api, serve):
    add_shop(api, serve)
    tab.go(RUNS)
    page = tab.go(TESTS)
    begin_a_test(tab, "Simulated", "The order service is down")
    tab.field("Message").fill("Where is my order?")
    tab.press("Add message")
    tab.field("Message").last.fill("42")
    tab.press("Add tool answer")
    tab.field("Tool").fill("find_order")
    tab.field("Only when").fill("no colon")
    tab.field("Answer as a failure").check()
    tab.field("Error").fill("Timed out")
    tab.press("Save the test")
    expect(page.locator(".field .problem")).to_contain_text("a name, a colon and a value")
    tab.field("Only when").fill(f'order_id: {LONG_ID}\nzip = "10115"')
    tab.press("Add check")
    tab.field("Check").select_option(label="Tool sent a value")
    tab.field("Tool").last.fill("find_order")
    tab.field("Field").fill("order_id")
    tab.field("Value").fill(str(LONG_ID))
    tab.press("Save the test")
    expect(tab.field("Field")).to_have_attribute("aria-invalid", "true")
    tab.check("simulated")
    tab.field("Field").fill("/order_id")
    tab.submit("Save the test")
    tab.check("drawer")
    tab.press("Edit")
    tab.submit("Save")

    test = api.get(f"{TESTS}/1")
    assert test["says"] == ["Where is my order?", "42"]
    assert test["tools"] == [
        {"name": "find_order", "when": {"order_id": LONG_ID, "zip": "10115"}, "error": "Timed out"}
    ]
    assert [check["value"] for check in test["checks"]] == [LONG_ID]

    tab.press("Close")
    begin_a_test(tab, "Live", "For real")
    tab.field("Message").fill("Hello")
    tab.field("Hold out").check()
    tab.check("live")
    tab.submit("Save the test")
    assert [api.get(f"{TESTS}/2")[name] for name in ("type", "says", "held_out")] == ["live", ["Hello"], True]


def test_checks_show_how_they_did_and_are_added_edited_and_removed(tab, api, serve):
    add_shop(api, serve)
    add_refund_test(api)
    add_test(api, name="Left alone")
    page = tab.go(f"{TESTS}?test=1")
    tab.field("Each test runs").last.select_option("3")
    tab.submit("Run this test")
    expect(page.locator(".headline")).to_have_text("1 failed")

    checks = tab.go(f"{TESTS}?test=1").get_by_role("list", name="Checks").get_by_role("listitem")
    expect(checks.first).to_contain_text("refund was called twice. It should be once. Passed 0 of 3")
    tab.press("refund is called exactly once")
    tab.field("Times").fill("1.5")
    tab.press("Save the check")
    expect(tab.field("Times")).to_have_attribute("aria-invalid", "true")
    tab.check("edit check")
    tab.field("Times").fill("2")
    tab.submit("Save the check")
    expect(checks).to_contain_text(["Changed since the last run", "Passed 3 of 3"])

    tab.press("Add check")
    tab.field("Check").last.select_option(label="Tool order")
    tab.field("First").fill("find_order")
    tab.field("Then").fill("refund")
    tab.field("Description").fill("It looks before it pays")
    tab.submit("Save the check")
    tab.press("Remove the check", checks.nth(1))
    tab.submit("Remove the check")
    expect(checks).to_contain_text(["exactly twice", "It looks before it pays"])

    tab.field("More actions").click()
    tab.submit("Hold out from Agent Builder")
    assert api.get(f"{TESTS}/1")["held_out"]
    tab.field("More actions").click()
    tab.press("Remove")
    tab.submit("Remove")
    expect(page.locator(".row-link")).to_have_text(["Left alone"])
    erased = tab.go(f"{RUNS}/{api.every(RUNS)[0]['id']}?test=1").locator("main")
    expect(erased).to_contain_text("The test was removed, and its transcripts with it.")
    expect(erased).not_to_contain_text("lamp")


def test_a_report_shows_divergences_and_what_changed_since_any_run(tab, api, serve):
    add_shop(api, serve)
    add_refund_test(api)
    add_test(
        api, {"op": "no_divergence"}, name="A replay", type="conversation", conversation=add_conversation(api, order=7)
    )
    add_test(api, says("sorry"), name="The order service is down", tools=[{"name": "find_order", "error": "503"}])
    add_test(api, name="Small talk", held_out=True)
    first = run_tests(api, repeats=2)
    api.patch("/agents/agent/draft", config={"prompts": {"system": FIXED_PROMPT}})
    run_tests(api)
    run_tests(api, repeats=3)

    page = tab.go(RUNS)
    expect(page.locator("tbody .row-link").last).to_have_text("1 passed, 2 failed, 1 unscored")
    tab.go(TESTS)
    tab.submit("Open the report")
    expect(page.get_by_text("No check started passing or failing")).to_be_visible()
    with page.expect_navigation():
        tab.field("Compared with").select_option(first["id"])
    expect(page.locator("tr", has_text="Started passing")).to_contain_text("refund is called exactly once")
    expect(page.locator("#summary")).to_contain_text("3 times")
    tab.check("report")

    tab.press("A replay")
    expect(page.locator(".diverged del")).to_have_text("7")
    tab.press("Failed Run 3")
    expect(page.locator(".drawer [aria-current]")).to_contain_text("Run 3")
    assert page.locator(".drawer :is(input, textarea, [data-api])").count() == 0
    tab.check("transcript")


def test_a_run_that_waits_for_an_approval_says_so_and_can_be_cancelled(tab, api, serve):
    add_shop(api, serve)
    add_test(api, says("refunded"), type="live")
    experiment = start_tests(api)
    pending_hold(api)
    expect(tab.go(f"{RUNS}/{experiment}").locator("#summary")).to_contain_text("waiting for a decision")
    tab.submit("Cancel the run")
    expect(tab.page.locator("#summary .badge")).to_have_text("Cancelled")


def test_tests_are_scheduled_and_an_open_drawer_follows_their_run(tab, api, serve):
    add_shop(api, serve)
    api.patch("/agents/agent/draft", config={"prompts": {"system": FIXED_PROMPT}})
    api.post("/agents/agent/publish")
    add_test(api, says("refunded"), type="live")
    page = tab.go(RUNS)
    tab.press("New schedule")
    tab.field("When").select_option(label="Another time…")
    tab.field("Cron expression").fill("at six")
    tab.press("Create the schedule")
    expect(tab.field("Cron expression")).to_have_attribute("aria-invalid", "true")
    tab.field("When").select_option(label="Mondays at 06:00")
    tab.submit("Create the schedule")
    assert [(each["eval"], each["cron"]) for each in api.every("/schedules")] == [(None, "0 6 * * MON")]
    tab.field("Change agent tests").click()
    tab.submit("Run now")

    hold = pending_hold(api)
    page.goto(f"{tab.base}{TESTS}?test=1")
    api.post(f"/holds/{hold['id']}/decide", decision="approve")
    expect(page.locator(".drawer").get_by_role("list", name="Checks")).to_contain_text("Passed")


def test_builders_tests_and_fix_count_only_once_accepted(tab, api, serve):
    proposed = [
        {"name": name, "says": ["Refund order 1042."], "tools": SCRIPT, "checks": [ONE_REFUND]}
        for name in ("Asks for a refund", "Asks again")
    ]
    add_shop(api, serve, {"tests": proposed, "reason": "It refunded twice.", "prompts": {"system": FIXED_PROMPT}})
    page = tab.go(TESTS)
    tab.press("Ask Builder for tests")
    tab.submit("Propose tests")
    expect(page.get_by_text("Builder proposes 2 tests")).to_be_visible(timeout=120_000)
    tab.field("Accept Asks again").uncheck()
    page.get_by_text("Asks for a refund").click()
    tab.check("proposed")
    assert api.every(TESTS) == []
    tab.submit("Add the ticked tests")
    expect(page.locator(".row-link")).to_have_text(["Asks for a refund"])

    tab.submit("Run tests")
    tab.press("Ask Builder for a fix")
    tab.submit("Propose a fix")
    expect(page.locator(".banner")).to_contain_text("1 passed")
    tab.check("fix")
    assert api.get("/agents/agent/draft")["changes"] == []
    expect(tab.go(TESTS).locator(".banner", has_text="Latest run")).to_contain_text("1 failed")
    tab.submit("Accept into the draft")
    assert api.get("/agents/agent/draft")["config"]["prompts"] == {"system": FIXED_PROMPT}


def test_a_builder_sees_no_held_out_content_on_any_page(tab, new_tab, api, serve):
    add_shop(api, serve)
    word = "zanzibar"
    [production] = report(api, run(input=word, output=word, session="s"))
    [conversation] = api.every("/agents/agent/conversations")
    script = [{"name": "find_order", "error": word}]
    add_test(api, says(word), name=word, says=[word], tools=script, held_out=True)
    add_test(api, says(word), name=word, type="conversation", conversation=conversation["id"], held_out=True)
    api.patch("/agents/agent", require_passing_tests=True)
    run_tests(api)
    api.post(f"{TESTS}/1/checks", op="reply_omits", value=word)
    latest = run_tests(api)["id"]
    add_test(api, name=word, type="live", says=[word], held_out=True)
    waiting = start_tests(api, tests=[3])
    pending_hold(api)

    telling = [TESTS, RUNS, f"{RUNS}/{latest}", f"{RUNS}/{waiting}", "/conversations", "/runs", f"/runs/{production}"]
    telling += [f"{path}?test={test}" for path in (TESTS, f"{RUNS}/{latest}") for test in (1, 2)]
    telling.append(f"/conversations/agent/{conversation['id']}")
    others = [
        "/agents",
        "/agents/agent",
        "/experiments",
        f"/experiments/{latest}",
        "/dashboard",
        "/datasets",
        "/review",
    ]
    others += [f"/agents/agent/{part}" for part in ("setup", "eval", "prompts", "deploy")]
    builder = new_tab().sign_in(api, "builder")

    def shown(to, path):
        reply = to.context.request.get(to.base + path)
        assert reply.status < 500, path
        return reply.text()

    assert [path for path in telling if word not in shown(tab, path)] == []
    assert [path for path in telling + others if word in shown(builder, path)] == []
    assert ["May the agent call" in shown(each, "/review") for each in (tab, builder)] == [True, False]
    expect(builder.go(f"{TESTS}?test=1").locator(".drawer .badge").first).to_have_text("Failed")


def test_markup_in_tests_stays_text(tab, api, serve):
    add_shop(api, serve)
    script = [{"name": "find_order", "result": MARKUP}, {"name": MARKUP, "when": {MARKUP: MARKUP}, "error": MARKUP}]
    test = {"name": MARKUP, "says": [MARKUP], "tools": script}
    check = says(MARKUP.replace("{{", "{{ '{{' }}"))
    add_test(api, check | {"description": MARKUP}, **test)
    api.post("/agents/agent/proposals", tests=[test | {"type": "simulated", "checks": [check]}])
    api.patch("/agents/agent", require_passing_tests=True)
    latest = run_tests(api)["id"]
    for path in (TESTS, RUNS, f"{RUNS}/{latest}?test=1", f"{TESTS}?test=1"):
        expect(tab.go(path).locator("main")).to_contain_text(MARKUP)
        assert tab.page.locator("#injected").count() == 0, path
    tab.press("Edit")
    tab.submit("Save")
    assert {name: api.get(f"{TESTS}/1")[name] for name in test} == test


@pytest.mark.parametrize(
    ("role", "offered"),
    [("viewer", set()), ("builder", {"Run tests", "Run this test", "Ask Builder for tests", "Ask Builder for a fix"})],
)
def test_those_who_may_not_edit_tests_get_no_controls_for_it(new_tab, api, serve, role, offered):
    add_shop(api, serve)
    add_refund_test(api)
    api.post("/agents/agent/proposals", tests=[{"name": "new", "type": "simulated", "says": ["Hi"]}])
    paths = (f"{TESTS}?test=1", f"{RUNS}/{run_tests(api)['id']}", RUNS)
    tab = new_tab().sign_in(api, role)
    assert set().union(*(controls(tab, path) for path in paths)) == offered
    expect(tab.field("Require passing tests to publish")).to_be_disabled()
