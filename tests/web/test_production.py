"""The dashboard, runs, conversations, the Review queue and webhooks."""

import re

from playwright.sync_api import expect

from tests.support.conversations import add_test, pending_hold, says, start_tests
from tests.support.production import invoke, report, run
from tests.web.shop import LONG_ID, MARKUP, add_conversation, add_shop, add_trace, add_traffic, controls


def asks_first(call):
    decisions = call["context"]["holds"]
    if not decisions:
        return {"hold": {"key": "refund", "question": call["input"]["question"], "item": call["input"]["refund"]}}
    return {"output": {"reply": "Refunded.", **decisions[0]["item"]}}


def test_empty_pages_say_what_to_do(tab):
    for path in ("/dashboard", "/runs", "/conversations", "/review", "/settings/webhooks"):
        expect(tab.go(path).locator(".empty .muted")).to_be_visible()


def test_the_dashboard_counts_runs_and_leads_to_them(tab, api):
    add_traffic(api)
    page = tab.go("/dashboard")
    expect(page.locator(".figures")).to_contain_text("30 of 600 runs")
    expect(page.locator(".figures")).to_contain_text("$3.00")
    expect(page.locator(".chart")).to_have_count(4)
    tab.submit("30 days")
    with page.expect_navigation():
        tab.field("Agent").select_option("billing")
    expect(page.locator(".figures")).to_contain_text("200in the last 30 days")
    tab.check()

    tab.submit("billing")
    tab.check()
    tab.submit("Failed")
    expect(page.locator("tbody tr")).to_have_count(10)
    page.locator("tbody tr").first.click()
    expect(page.get_by_role("button", name="Add to dataset")).to_be_visible()
    tab.check("failed run")


def test_a_hold_is_edited_and_its_run_becomes_a_dataset_item(tab, api, serve):
    api.add_agent(serve(asks_first).url)
    refund = {"order": LONG_ID, "amount": 500, "card": {"last_digits": "4242"}, "notify": True}
    waiting = invoke(api, {"question": "Refund this order in full?", "refund": refund})

    page = tab.go("/review")
    expect(page.locator("article")).to_contain_text(str(LONG_ID))
    expect(page.get_by_role("link", name="Review queue 1 waiting")).to_be_visible()
    tab.press("Edit")
    tab.field("amount").fill("50,5")
    tab.press("Approve as edited")
    expect(page.locator(".field .problem")).to_contain_text("Write a number")
    tab.field("amount").fill("50")
    tab.field("card › last_digits").fill("1881")
    tab.check("edit")
    tab.submit("Approve as edited")
    tab.go("/review?status=decided")
    tab.submit("a production run")
    tab.press("Add to dataset")
    tab.field("Name").fill("cases")
    tab.submit("Create the dataset")
    tab.check("run")
    tab.press("Add to dataset")
    tab.field("reply").fill("Refunded in part.")
    tab.check("add")
    tab.submit("Add to the draft")

    [item] = api.every("/datasets/cases/items")
    edited = refund | {"amount": 50, "card": {"last_digits": "1881"}}
    assert (item["input"], item["expected"]) == (waiting["input"], {"reply": "Refunded in part.", **edited})
    assert [(hold["decision"], hold["item"]) for hold in item["recorded_holds"]] == [("edit", edited)]


def test_a_live_tests_hold_is_marked_and_can_be_rejected_or_approved(tab, api, serve):
    agent = add_shop(api, serve)
    api.patch("/agents/agent/draft", config={"prompts": {"system": "Refund only once."}})
    add_test(api, says("refunded"), type="live")
    for decision in ("Reject", "Approve"):
        experiment = start_tests(api)
        pending_hold(api)
        expect(tab.go("/review").locator("article .badge").first).to_have_text("Test")
        if decision == "Reject":
            tab.press("Reject")
            tab.field("Note").fill("Too much")
        tab.submit(decision)
        api.wait(experiment)

    decided = [(hold["decision"], hold["note"]) for hold in api.every("/holds", status="decided")]
    assert decided == [("reject", "Too much"), ("approve", None)]
    assert [name for name, _ in agent.ran].count("refund") == 1


def test_a_conversation_is_saved_as_a_test_that_outlives_it(tab, api, serve):
    add_shop(api, serve)
    add_conversation(api)
    page = tab.go("/conversations")
    with page.expect_navigation():
        page.locator(".row-link").click()
    tab.check("conversation")
    tab.press("Save as a test")
    tab.press("Add check")
    tab.field("Text").fill("I fuond it")
    tab.press("Save the test")
    expect(page.locator("[data-row]").last).to_contain_text("The recorded conversation itself fails this check")
    tab.check("save")
    tab.field("Text").fill("I found it")
    tab.submit("Save the test")
    tab.check("saved")

    tab.press('A reply contains "I found it"')
    tab.field("Text").fill("I lost it")
    tab.press("Save the check")
    expect(page.locator(".problem", has_text=re.compile("^The recorded conversation itself"))).to_be_visible()
    tab.field("Text").fill("found")
    tab.submit("Save the check")

    tab.submit("a conversation")
    tab.press("Delete")
    tab.submit("Delete")
    assert api.every("/agents/agent/conversations") == []
    expect(
        tab.go("/agents/agent/tests?test=1").get_by_text("The conversation that it came from is gone")
    ).to_be_visible()


def test_a_webhook_is_added_tried_changed_and_removed(tab, api, serve):
    receiver = serve(lambda _: {})
    page = tab.go("/settings/webhooks")
    tab.press("New webhook")
    tab.field("Name").fill("alerts")
    tab.field("URL").fill(receiver.url)
    tab.check("new")
    tab.press("Create the webhook")
    expect(tab.field("The secret")).not_to_be_empty()
    tab.submit("Close", page.locator("#reveal"))
    tab.check("one")
    tab.field("Change alerts").click()
    tab.submit("Send a test event")
    expect(page.locator("#deliveries .badge")).to_have_text("Delivered")
    page.locator("#deliveries summary").click()
    tab.check("deliveries")
    tab.press("Close")

    tab.field("Change alerts").click()
    tab.press("Edit")
    tab.field("Run completed").uncheck()
    tab.submit("Save")
    assert api.every("/webhooks")[0]["events"] == [
        "run.failed",
        "run.cancelled",
        "hold.created",
        "hold.decided",
        "alert.opened",
        "alert.resolved",
    ]
    tab.field("Change alerts").click()
    tab.press("Remove")
    tab.submit("Remove")
    assert (api.every("/webhooks"), len(receiver.calls)) == ([], 1)


def test_markup_in_production_stays_text(tab, api, serve):
    api.add_agent(serve(asks_first).url)
    api.post("/datasets", name="cases")
    waiting = invoke(api, {"question": MARKUP, "refund": {MARKUP: MARKUP}})
    calls = [{"name": MARKUP, "arguments": {MARKUP: MARKUP}, "error": MARKUP}]
    holds = [{"question": MARKUP, "item": MARKUP, "decision": "approve", "note": MARKUP}]
    marked = run(input=MARKUP, output={MARKUP: MARKUP}, tool_calls=calls, holds=holds, usage=[{"model": MARKUP}])
    runs = [*report(api, marked, marked | {"id": MARKUP, "session": MARKUP}), waiting["id"]]
    [conversation] = api.every("/agents/agent/conversations")
    traced = f"/runs/{add_trace(api, MARKUP)}"

    pages = ["/dashboard", "/runs", "/review", "/conversations", f"/conversations/agent/{conversation['id']}"]
    for path in [*pages, *(f"/runs/{each}" for each in runs), traced, f"{traced}?step={3:016x}"]:
        expect(tab.go(path).locator("main")).to_contain_text(MARKUP)
        assert tab.page.locator("#injected").count() == 0, path


def test_only_members_get_the_controls_of_production(new_tab, api, serve):
    api.add_agent(serve(asks_first).url)
    waiting = invoke(api, {"question": "May I?", "refund": {"amount": 5}})
    offered = {
        "/review": {"Approve", "Edit", "Reject"},
        f"/runs/{waiting['id']}": {"Approve", "Edit", "Reject", "Cancel the run"},
        f"/runs/{report(api, run())[0]}": {"Add to dataset"},
        f"/conversations/agent/{add_conversation(api)}": {"Save as a test", "Delete"},
    }
    for role in ("viewer", "builder", "member"):
        tab = new_tab().sign_in(api, role)
        for path, labels in offered.items():
            assert controls(tab, path) == (labels if role == "member" else set()), (role, path)
        tab.go("/settings/webhooks", 403)
