"""The trace page, and a broken item's trace beside the baseline's."""

from playwright.sync_api import expect

from tests.support.traced_agent import CAREFUL, HASTY, POLICY, add_traced_eval, break_item
from tests.web.shop import MARKUP


def test_a_broken_run_opens_step_by_step_and_beside_the_baseline(tab, api, serve):
    add_traced_eval(api, serve, MARKUP)
    _, changed = break_item(api)
    failed = api.runs(changed)[1]["id"]

    page = tab.go(f"/experiments/{changed['id']}?item=1")
    drawer = page.get_by_role("dialog")
    expect(drawer.locator(".run-title")).to_contain_text(["Run 2", "Run 2 against", "Run 1"])
    expect(drawer).to_contain_text("First difference: Step 3, chat completions, was given other instructions.")
    expect(drawer).not_to_contain_text("The output is the same")

    tab.go(f"/runs/{failed}/trace")
    steps, pane = page.get_by_role("list", name="Steps").get_by_role("link"), page.locator("#step")
    expect(pane.locator(".bubble")).to_have_text(
        [HASTY, MARKUP, 'find_order({"order": 8})', '{"status": "lost"}', "lost"]
    )
    expect(steps.nth(5)).to_contain_text("200 → 10")
    steps.nth(0).click()
    expect(pane).to_contain_text("http.route")
    page.keyboard.press("ArrowDown")
    expect(pane).to_contain_text(POLICY)
    expect(steps.nth(1)).to_have_attribute("aria-current", "true")

    page.get_by_role("link", name="Compare with the baseline").click()
    expect(page.locator(".step-row.first")).to_contain_text("First: instructions, tool calls")
    expect(pane.locator(".value-text").nth(0)).to_have_text(CAREFUL)
    expect(pane.locator(".value-text").nth(1)).to_have_text(HASTY)
    tab.check()
    assert page.locator("#injected").count() == 0
