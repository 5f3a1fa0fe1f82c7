"""Every page, empty and full, for an admin and for a viewer."""

import re

from playwright.sync_api import expect

from tests.support.stand_ins import echo
from tests.web import scenery

MARKUP = "<img src=x onerror=alert(1)>\"'</textarea>{{ 7*7 }}"
LONG_ID = 1234567890123456789


def test_empty_pages_say_what_to_do_next(tab, api):
    for name in ("agents", "evals", "experiments", "matrix", "datasets", "evaluators", "models"):
        expect(tab.go(f"/{name}").locator(".empty .button")).to_be_visible()
    api.post("/agents", name="new")
    api.post("/datasets", name="new")
    for path in ("", "/setup", "/eval", "/prompts", "/deploy"):
        expect(tab.go(f"/agents/new{path}").locator(".empty .button")).to_be_visible()
    for path in ("", "/needs-fix", "/candidates", "/evals"):
        expect(tab.go(f"/datasets/new{path}").locator(".empty")).to_be_visible()
    for path in ("/agents/nobody", "/agents/%00", "/datasets/new?version=x", "/nowhere"):
        expect(tab.go(path, 404).get_by_role("heading", level=1)).to_have_text("Not found")


def test_full_pages_are_accessible_and_a_viewer_gets_no_controls(tab, new_tab, api, serve):
    _, experiment = scenery.furnish(api, serve)
    api.post("/schedules", name="nightly", eval="triage", cron="0 3 * * *")
    api.post(f"/experiments/{experiment['id']}/candidate")
    api.patch("/agents/support/draft", config={"params": {"temperature": 0}})
    viewer = new_tab().sign_in(api, "viewer")

    for path in scenery.paths(experiment):
        tab.go(path)
        assert viewer.page.goto(viewer.base + path).ok
        writes = viewer.page.locator("main :is(button[data-api], [data-opens], form[data-api] button):visible")
        assert path == "/settings/account" or writes.count() == 0, path

    for path in ("/settings/people", "/settings/tokens", "/agents/support/eval/new"):
        viewer.go(path, 403)
    assert viewer.page.goto(f"{viewer.url}/e/default/agents").status == 403
    expect(tab.go("/agents/support/deploy").get_by_role("row", name="Candidate")).to_contain_text("113/120")
    tab.page.emulate_media(color_scheme="dark")
    expect(tab.go(f"/experiments/{experiment['id']}").get_by_label("Verdict")).to_contain_text("Better than v1")


def test_markup_and_odd_characters_show_as_text(tab, api, serve):
    item = {"input": MARKUP, "expected": {MARKUP: "a\x00b\ud800"}, "metadata": {MARKUP: MARKUP}}
    config = {"models": {MARKUP: MARKUP}, "prompts": {MARKUP: MARKUP}, "params": {MARKUP: MARKUP}}
    api.add_eval(serve(echo).url, [item], version={"config": config, "image": MARKUP}, title=MARKUP)
    api.run()
    shown = api.run(override={"prompts": {MARKUP: f"{MARKUP}\ud800"}, "models": {MARKUP: f"{MARKUP}2"}})["id"]

    paths = ["/agents/agent", "/agents/agent/deploy?version=1", "/evals/answers", "/matrix", "/datasets/cases"]
    paths += [
        f"/agents/agent/prompts?experiment={shown}",
        f"/experiments/{shown}/compare",
        f"/experiments/{shown}?item=1",
    ]
    for path in paths:
        tab.page.goto(tab.base + path)
        expect(tab.page.locator("main")).to_contain_text(MARKUP)
        assert tab.page.locator("main img").count() == 0
    expect(tab.page.locator(".drawer")).to_contain_text(r"a\u0000b\ud800")
    tab.go("/agents/agent/setup")
    expect(tab.field("Prompt")).to_have_value(MARKUP)


def test_a_long_id_and_look_alike_text_survive_an_edit(tab, api):
    api.add_dataset([{"input": {"id": LONG_ID, "note": "a\x00\ud800"}, "expected": "42", "metadata": {"price": 1.0}}])
    expect(tab.go("/datasets/cases").get_by_role("cell", name=str(LONG_ID))).to_be_visible()

    tab.press("1")
    tab.field("id").fill(str(LONG_ID + 1))
    tab.field("Edit as JSON").first.check()
    expect(tab.field("JSON")).to_have_value(re.compile(f'"id": {LONG_ID + 1},'))
    tab.field("JSON").fill(tab.field("JSON").input_value().replace(str(LONG_ID + 1), str(LONG_ID + 2)))
    tab.field("Edit as JSON").first.uncheck()
    expect(tab.field("id")).to_have_value(str(LONG_ID + 2))
    tab.field("Edit as JSON").first.check()
    tab.field("JSON").fill(tab.field("JSON").input_value().replace("note", "remark"))
    tab.field("Edit as JSON").first.click()
    expect(tab.page.locator(".field .problem")).to_contain_text("this stays JSON")
    tab.field("Expected answer").fill(tab.field("Expected answer").input_value().replace("42", "43"))
    tab.field("Metadata").fill("{oops")
    tab.press("Save")
    expect(tab.page.locator(".field:has([name=metadata]) .problem")).to_contain_text("not valid JSON")
    tab.page.keyboard.press("Escape")
    tab.press("Go back", tab.page.locator("#confirm"))
    tab.field("Metadata").fill('{"price": 2.0}')
    tab.submit("Save")

    item = api.get("/datasets/cases/items/1")
    assert (item["input"], item["expected"]) == ({"id": LONG_ID + 2, "remark": "a\x00\ud800"}, "43")
    assert repr(item["metadata"]) == "{'price': 2.0}"
