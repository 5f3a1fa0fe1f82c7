"""From a group of failures to its runs, their themes, and running them again."""

import json

from playwright.sync_api import expect

from tests.support.api import numbered
from tests.support.stand_ins import chat_reply, echo

THEMES = {"themes": [{"name": "<b>Off by one</b>", "description": "It adds one.", "failures": [1, 2, 3]}]}


def test_a_group_of_failures_is_run_again(tab, api, serve):
    agent = serve(lambda call: {"output": call["input"] + (call["input"] < 3)})
    api.add_eval(agent.url, numbered(8))
    api.add_model(serve(lambda _: chat_reply(json.dumps(THEMES))).url, input_price=1, output_price=1)
    page = tab.go(f"/experiments/{api.run(pack_size=1000)['id']}")

    page.get_by_label("More actions").click()
    tab.press("Find themes in the failures")
    expect(page.locator("[data-estimate]")).to_contain_text("judge would read 3 failures in 1 call, for about $")
    tab.submit("Find themes")
    expect(page.locator("#themes")).to_contain_text("<b>Off by one</b>", timeout=60_000)
    tab.submit("Failed output")
    expect(page.locator("#runs tbody tr")).to_have_count(3)
    tab.check("group")
    with page.expect_navigation():
        page.get_by_label("Search runs").fill("3")
        page.keyboard.press("Enter")
    expect(page.locator("#runs tbody tr")).to_have_count(1)
    agent.behave = echo
    tab.press("Run these again")
    tab.submit("Run them")

    expect(page.locator("#summary")).to_contain_text("This ran only 1 of the 8 items")
    assert [run["input"] for run in api.runs(api.wait(page.url.rpartition("/")[2]))] == [2]
