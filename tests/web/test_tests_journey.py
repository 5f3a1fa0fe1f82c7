"""Write a test, see it fail, be refused at publishing, fix the agent, and publish."""

from playwright.sync_api import expect

from tests.web.shop import FIXED_PROMPT, add_shop


def write_a_test(tab):
    tab.page.locator("summary", has_text="Add test").click()
    tab.press("Simulated")
    tab.field("Name").fill("A broken lamp is refunded once")
    tab.field("Message").fill("My lamp arrived broken. It was order 1042.")
    for tool, answer in (("find_order", "Delivered, $59"), ("refund", "Refunded")):
        tab.press("Add tool answer")
        row = tab.page.locator("dialog[open] [data-row]").last
        row.get_by_label("Tool", exact=True).fill(tool)
        row.get_by_role("textbox", name="Answer").fill(answer)
    tab.check("writing")
    tab.submit("Save the test")
    tab.press("Add check")
    tab.field("Check").last.select_option(label="Tool called exactly")
    tab.field("Tool").fill("refund")
    tab.check("a check")
    tab.submit("Save the check")
    tab.press("Close")


def open_tab(tab, name):
    tab.submit(name, tab.page.get_by_role("navigation", name="Agent", exact=True))


def change_the_prompt(tab, text):
    open_tab(tab, "Setup")
    tab.field("Prompt").fill(text)
    tab.submit("Save the draft")


def run_the_tests(tab, totals):
    open_tab(tab, "Tests")
    tab.submit("Run tests")
    expect(tab.page.locator(".headline")).to_have_text(totals)
    expect(tab.page.get_by_role("heading", name="What changed")).to_be_visible()


def test_a_failing_test_stops_a_publish_until_the_agent_is_fixed(tab, api, serve):
    agent = add_shop(api, serve)
    page = tab.go("/agents/agent/tests")
    write_a_test(tab)
    open_tab(tab, "Runs")
    with page.expect_navigation():
        tab.field("Require passing tests to publish").check()
    change_the_prompt(tab, "You help the shop's customers, warmly.")

    run_the_tests(tab, "1 failed")
    tab.press("A broken lamp is refunded once")
    expect(page.locator(".drawer .call code")).to_have_text(["find_order", "refund", "refund"])
    tab.check("failed")
    tab.press("Close")
    open_tab(tab, "Runs")
    expect(page.locator("#readiness")).to_contain_text("cannot be published yet")
    tab.check("not ready")
    open_tab(tab, "Setup")
    tab.press("Publish")
    expect(page.locator("#publish .problem")).to_contain_text("A broken lamp is refunded once")
    tab.check("refused")

    change_the_prompt(tab, FIXED_PROMPT)
    tab.press("Publish")
    expect(page.locator("#publish .problem")).to_contain_text("has no result on this version")
    assert api.get("/agents/agent")["live"] == 1
    run_the_tests(tab, "1 passed")
    expect(page.get_by_text("Started passing")).to_be_visible()
    open_tab(tab, "Runs")
    tab.check("ready")
    tab.submit("Publish them from Setup")
    tab.submit("Publish")

    assert api.get("/agents/agent/live")["config"]["prompts"] == {"system": FIXED_PROMPT}
    assert agent.ran == []
