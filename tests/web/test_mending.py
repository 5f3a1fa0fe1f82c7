"""Mending mistakes on the pages, and pages that say what is going on."""

import threading

from aiohttp import web
from playwright.sync_api import expect

from tests.support.api import numbered
from tests.support.conversations import add_test, run_tests, says, start_tests
from tests.support.stand_ins import echo

URL = "http://127.0.0.1:9/never-called"


def opened(tab, path):
    """Without the check for accessibility, which takes seconds."""
    assert tab.page.goto(tab.base + path).ok, path
    return tab.page


def test_renaming_archiving_and_deleting(tab, api, serve):
    api.add_eval(serve(echo).url, numbered(1))
    add_test(api, says("Hello"))
    past, tested = api.run(), run_tests(api)
    page = opened(tab, "/datasets/cases")
    tab.submit("Manage")
    tab.check()
    expect(page.get_by_role("button", name="Delete")).to_have_count(0)
    tab.field("Name").fill("refunds")
    tab.submit("Rename")
    tab.submit("Archive")
    tab.go("/archive")
    tab.submit("Restore")
    assert [each["name"] for each in api.every("/datasets")] == ["refunds"]

    opened(tab, "/manage/datasets/refunds")
    tab.submit("Open the eval")
    tab.submit("Manage")
    expect(page.get_by_text("1 past experiment")).to_be_visible()
    tab.press("Delete")
    tab.submit("Delete")
    api.delete("/agents/agent")
    opened(tab, f"/experiments/{past['id']}")
    expect(page.get_by_text("1 of 1 item passed")).to_be_visible()
    opened(tab, f"/experiments/{tested['id']}")
    expect(page.get_by_text("This agent was deleted")).to_be_visible()
    expect(page.get_by_role("button", name="Run tests")).to_have_count(0)


def test_fixing_items_keeps_their_types_and_returns_to_the_list(tab, api):
    rows = [("a", 1, "12.50"), ("b", 2, "3.00"), (5, 3, "1"), (6, 4, "1"), (7, 5, "1")]
    api.add_dataset([{"input": {"q": q, "n": n}, "expected": expected} for q, n, expected in rows])
    page = opened(tab, "/datasets/cases/settings")
    tab.submit("Propose from the items")
    schema = tab.field("JSON Schema")
    schema.fill(schema.input_value().replace('"integer",', "", 1))
    tab.submit("Save the schema")
    tab.check()
    expect(page.get_by_text("3 of 5 items do not fit it")).to_be_visible()

    tab.press("3")
    tab.field("n").fill("")
    tab.press("Save")
    expect(page.get_by_text("Write a number.")).to_be_visible()
    tab.field("n").fill("3")
    page.get_by_role("textbox", name="Expected answer", exact=True).fill("13.50")
    tab.submit("Save")
    expect(page.get_by_text("2 of 5 items do not fit it")).to_be_visible()
    tab.field("Select all on this page").check()
    tab.press("Remove 2 items")
    tab.submit("Remove 2 items")
    expect(page.get_by_text("All items fit")).to_be_visible()

    opened(tab, "/datasets/cases")
    tab.press("Add an item")
    tab.field("q").fill("007")
    tab.field("n").fill("9")
    page.get_by_role("textbox", name="Expected answer", exact=True).fill("4.10")
    tab.check("add an item")
    tab.submit("Add to the draft")
    stored = [(item["input"], item["expected"]) for item in api.every("/datasets/cases/items")]
    assert stored[2:] == [({"q": "5", "n": 3}, "13.50"), ({"q": "007", "n": 9}, "4.10")]


def test_saving_a_form_keeps_what_is_archived_and_refuses_what_is_ignored(tab, api):
    for name in ("first", "judge"):
        api.add_model(URL, name=name)
    config = {"model": "judge", "criteria": [{"name": "good", "rubric": "Good."}]}
    api.add_eval(URL, numbered(1), [{"name": "tone", "kind": "ai_judge", "config": config}])
    api.post("/evaluators", name="right", kind="reference", config={"mode": "number", "tolerance": 1})
    for path in ("models/judge", "evaluators/tone"):
        api.post(f"/{path}/archive")
    for path in ("/evaluators?evaluator=tone", "/evals/answers/settings"):
        opened(tab, path)
        tab.submit("Save")
    assert (api.get("/evaluators/tone")["config"], api.get("/evals/answers")["evaluators"]) == (config, ["tone"])

    page = opened(tab, "/evaluators?evaluator=right")
    tab.field("Match").first.select_option("exact")
    tab.press("Save")
    expect(page.get_by_text("It counts only where numbers are matched")).to_be_visible()
    tab.field("Tolerance").fill("")
    tab.submit("Save")
    tab.go("/evaluators?evaluator=right")
    expect(page.locator("dialog[open] details.call")).to_have_count(2)


def test_a_schedule_is_edited_and_running_work_updates_itself(new_tab, tab, api, serve):
    go_on = threading.Event()
    go_on.set()
    url = serve(lambda call: go_on.wait(90) and echo(call)).url
    api.add_eval(url, numbered(1), version={"config": {"prompts": {"system": "Hi"}}})
    api.run()
    options = {"override": {"prompts": {"system": "Ho"}}, "max_cost": 5}
    api.post("/schedules", name="yearly", eval="answers", cron="@yearly", options=options)
    tab.go("/schedules/yearly")
    tab.field("Cron expression").fill("0 3 29 2 *")
    tab.field("Stop each run at").fill("")
    tab.submit("Save")
    saved = api.get("/schedules/yearly")
    assert (saved["cron"], saved["options"]) == ("0 3 29 2 *", {"override": options["override"]})

    go_on.clear()
    tab.submit("Run now")
    running = api.get("/schedules/yearly")["last_experiment"]
    tab.press("Run now")
    expect(tab.page.locator("#confirm").get_by_role("link", name=running)).to_be_visible()
    pages = [tab.page]
    for path in ("/agents/agent/prompts", "/evals", "/evals/answers/schedules", f"/experiments/{running}/compare"):
        pages.append(tab.context.new_page())
        pages[-1].goto(tab.base + path)
        expect(pages[-1].locator("[data-running]").first).to_be_visible()
    go_on.set()
    for page in pages:
        expect(page.locator("[data-running]")).to_have_count(0)
    expect(pages[-1].get_by_text("until both have ended")).to_have_count(0)


def test_what_is_wrong_shows_even_on_a_phone(tab, api, serve):
    replies = iter(["Go away", "Hello"])
    api.add_agent(serve(lambda call: {"output": next(replies, "Hello")}).url)
    add_test(api, says("Hello"), name="greets a customer who has waited for a long time")
    failed = run_tests(api)
    add_test(api, says("Hello"), name="other")
    api.wait(start_tests(api, tests=[1]))
    api.patch("/agents/agent", require_passing_tests=True)
    api.post("/webhooks", name="hook", url=serve(lambda _: web.Response(status=500)).url)
    api.post("/webhooks/hook/ping")
    api.post("/invitations", name="A colleague with a long name", role="member")
    tab.page.set_viewport_size({"width": 390, "height": 800})

    page = opened(tab, "/agents/agent/test-runs")
    expect(page.get_by_text("has passed since, but that counts only once all tests run together")).to_be_visible()
    tab.submit("an earlier run")
    assert page.url.endswith(failed["id"])
    opened(tab, "/settings/webhooks?webhook=hook")
    expect(page.get_by_text("Failing, will retry")).to_be_visible()
    for path in (f"/experiments/{failed['id']}", "/settings/people", "/settings/webhooks"):
        opened(tab, path)
        assert page.evaluate(
            "[...document.querySelectorAll('html, .table')].every(e => e.scrollWidth <= e.clientWidth)"
        )
    expect(page.get_by_text("Failing", exact=True)).to_be_visible()
