"""Saves that rest on a stale read, double clicks, and live lists."""

import pytest
from aiohttp import web
from playwright.sync_api import expect

from tests.support.api import numbered
from tests.support.conversations import add_parrot, add_test, ask, run_tests, says
from tests.support.judges import config, judged_eval, mark_all, try_config
from tests.support.production import invoke
from tests.support.server import eventually
from tests.support.stand_ins import chat_reply, echo, verdicts

ITEMS = "/datasets/cases/items"


def changes_shown(tab):
    expect(tab.page.locator("#stale")).to_be_visible()
    return [row.locator("td").all_inner_texts() for row in tab.page.locator("#stale tbody tr").all()]


def middle_of(button):
    button.scroll_into_view_if_needed()
    box = button.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_a_stale_item_is_not_saved_and_what_was_typed_stays(tab, api):
    api.add_dataset([{"input": "question", "expected": "first"}])
    page = tab.go("/datasets/cases?item=1")
    api.patch(f"{ITEMS}/1", expected="<b>theirs</b>")
    tab.field("Expected answer").fill("mine")

    tab.press("Save")

    assert changes_shown(tab) == [["expected", "first", "<b>theirs</b>"]]
    tab.check("stale")
    tab.press("Go back")
    expect(page.locator(".drawer [data-problem]")).to_contain_text("Not saved")
    expect(tab.field("Expected answer")).to_have_value("mine")
    assert api.get(f"{ITEMS}/1")["expected"] == "<b>theirs</b>"

    tab.press("Save")
    changes_shown(tab)
    api.patch(f"{ITEMS}/1", expected="later still")
    tab.press("Save anyway")
    expect(page.locator("#stale")).to_contain_text("later still")
    tab.submit("Save anyway")
    assert api.get(f"{ITEMS}/1")["expected"] == "mine"


def test_neither_an_evaluators_form_nor_a_trial_undoes_a_later_edit(tab, api, serve):
    judged_eval(api, serve, count=2)
    mark_all(api, api.run(), lambda _: True)
    trial = try_config(api, config=config("Be strict."))
    tab.go("/evaluators?evaluator=tone")
    api.patch("/evaluators/tone", config=config("Theirs."))
    change = ["config.criteria.0.rubric", "It is good.", "Theirs."]

    tab.press("Save")
    assert changes_shown(tab) == [change]
    tab.go(f"/agreement?evaluator=tone&show=try&trial={trial['id']}")
    tab.press("Save what was tried")
    assert changes_shown(tab) == [change]

    assert api.get("/evaluators/tone")["config"] == config("Theirs.")
    tab.submit("Save what was tried anyway")
    assert api.get("/evaluators/tone")["config"] == config("Be strict.")


def test_neither_builders_fix_nor_a_tried_prompt_undoes_an_edit_to_the_draft(tab, api, serve):
    add_parrot(api, serve, {"reason": "It was rude.", "prompts": {"system": "Hello!"}})
    add_test(api, says("hello"))
    run_tests(api)
    api.wait(ask(api, "fix")["experiment_id"])
    api.add_dataset(numbered(1))
    api.post("/evals", name="answers", agent="agent", dataset="cases")
    tried = api.run(override={"prompts": {"system": "Tried."}})
    api.patch("/agents/agent/draft", config={"prompts": {"system": "Theirs."}})
    change = ["config.prompts.system", "Go away.", "Theirs."]

    tab.go(f"/agents/agent/prompts?experiment={tried['id']}")
    tab.press("Save to the draft")
    assert changes_shown(tab) == [change]
    tab.go("/agents/agent/tests")
    tab.press("Accept into the draft")
    assert changes_shown(tab) == [change]

    assert api.get("/agents/agent/draft")["config"]["prompts"] == {"system": "Theirs."}
    tab.submit("Accept into the draft anyway")
    assert api.get("/agents/agent/draft")["config"]["prompts"] == {"system": "Hello!"}


def test_a_second_click_does_not_approve_the_hold_that_took_the_first_ones_place(tab, api, serve):
    api.add_agent(serve(lambda call: echo(call) if call["context"]["holds"] else {"hold": {"key": "go"}}).url)
    for number in range(3):
        invoke(api, number)
    page = tab.go("/review")
    approve = page.get_by_role("button", name="Approve", exact=True).first
    # However slow this machine is, the second click comes 800 ms after the next hold has appeared.
    page.clock.install()
    page.clock.pause_at("2100-01-01")
    place = middle_of(approve)

    with page.expect_navigation():
        page.mouse.click(*place)
    expect(page.locator("article")).to_have_count(2)
    assert middle_of(approve) == place
    page.clock.run_for(800)
    sent = []
    page.on("request", lambda request: sent.append(request.url) if request.method == "POST" else None)
    page.mouse.click(*place)

    assert (len(api.every("/holds")), page.locator("[aria-busy]").count(), sent) == (2, 0, [])
    page.clock.resume()
    tab.submit("Approve")
    assert len(api.every("/holds")) == 1


@pytest.mark.parametrize("opener", ["Import a file", "Add an item"])
def test_a_form_acts_once_though_its_reply_is_lost_and_the_next_page_is_slow(tab, api, opener):
    api.add_dataset([])
    page, sent = tab.go("/datasets/cases"), []
    tab.press(opener)
    if opener == "Import a file":
        tab.field("File").set_input_files({"name": "a.jsonl", "mimeType": "text/plain", "buffer": b'{"input": 1}'})
        expect(page.locator("[data-notes]")).to_contain_text("1 will be added")
    else:
        tab.field("Input").fill("1")
    # The first reply is lost on its way back.
    page.evaluate(
        """() => {
          const real = fetch;
          let calls = 0;
          window.fetch = async (...request) => {
            const response = await real(...request);
            if (++calls === 1) throw new TypeError("lost");
            return response;
          };
        }"""
    )
    page.on("request", lambda request: sent.append(request.url) if request.method == "POST" else None)
    button = page.locator("dialog[open] .primary")

    button.click()
    expect(page.locator("dialog[open] [data-problem]")).to_contain_text("cannot be reached")
    place, held = middle_of(button), []
    page.route(page.url, lambda route: held.append(route))
    page.mouse.click(*place)
    while not held:
        page.wait_for_timeout(50)
    page.mouse.click(*place)
    held[0].continue_()

    expect(page.locator("tbody tr")).to_have_count(1)
    assert (len(sent), len(api.every(ITEMS))) == (2, 1)


def test_two_tabs_pay_once_for_what_is_missing(tab, new_tab, api, serve):
    _, judge = judged_eval(api, serve, count=2, behave=lambda _: chat_reply("No verdict."))
    path, other = f"/experiments/{api.run()['id']}", new_tab().sign_in(api)
    judge.behave, judge.calls = lambda _: verdicts(good=True), []
    tab.go(path)
    other.go(path)

    tab.submit("Retry what is missing")
    retry = api.wait(tab.page.url.rpartition("/")[2])
    other.press("Retry what is missing")

    expect(other.page.locator("#confirm")).to_contain_text(f"already retried, as {retry['id']}")
    assert len(judge.calls) == 2


def test_a_live_list_keeps_the_same_row_open_and_in_focus(tab, api, serve):
    api.post("/webhooks", name="hook", url=serve(lambda _: web.Response(status=500)).url)
    api.post("/webhooks/hook/ping")
    [first] = eventually(lambda: [each for each in api.every("/webhooks/hook/deliveries") if each["attempts"]])
    page = tab.go("/settings/webhooks?webhook=hook")
    page.locator("#deliveries summary").click()
    page.get_by_role("button", name="Send again").focus()

    api.post("/webhooks/hook/ping")

    rows = page.locator("#deliveries details")
    expect(rows).to_have_count(2)
    assert rows.evaluate_all("rows => rows.map((row) => row.open)") == [False, True]
    assert f"/deliveries/{first['id']}/" in page.locator(":focus").get_attribute("data-api")
