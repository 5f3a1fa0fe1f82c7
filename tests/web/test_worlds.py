"""A test's world on the pages."""

from playwright.sync_api import expect

from tests.support.conversations import add_test, run_tests, tool_agent
from tests.support.hosts import EXAMPLES
from tests.support.worlds import announce, world_host
from tests.web.shop import MARKUP


def refunds_and_slips(_, tools):
    tools("refund", order_id=MARKUP, amount=40)
    return str(tools("send_mail", order_id=1042))


def test_a_world_is_edited_checked_and_shown_as_it_ended(tab, api, serve, tmp_path):
    api.add_agent(tool_agent(serve, refunds_and_slips).url)
    script = [{"name": "send_mail", "when": {"order_id": "1042"}, "result": "sent"}]
    with world_host(tmp_path, (EXAMPLES / "support/shop.py").read_text()) as host:
        add_test(api, world=announce(api, host), state={"orders": {MARKUP: {"refunded": False}}}, tools=script)
        page = tab.go("/agents/agent/tests?test=1")
        expect(page.locator(".drawer")).to_contain_text("The world shop.py:Shop answers find_order, refund")
        tab.press("Edit")
        tab.field("Starting state").fill(tab.field("Starting state").input_value().replace("false", "null"))
        tab.submit("Save")
        tab.press("Add check")
        tab.field("Check").last.select_option(label="End state has a value")
        tab.field("Path").fill("/refunds/0/amount")
        tab.field("Value").fill("30")
        tab.submit("Save the check")
        tab.check("world")
        report = f"/agents/agent/test-runs/{run_tests(api)['id']}"
        api.add_dataset([{"input": 1, "world_state": {"orders": {MARKUP: {}}}}])
        api.post("/evals", name="answers", agent="agent", dataset="cases", world=host.world)
        experiment = api.run()["id"]

    expect(tab.go(report).locator("#results")).to_contain_text('has "1042" at /order_id, where this call has 1042')
    drawer = tab.go(f"{report}?test=1").locator(".drawer")
    expect(drawer).to_contain_text("/refunds/0/amount ended as 40, not 30.")
    expect(drawer.locator("tbody tr").first.locator("td")).to_contain_text(["/refunded", "null", "true"])
    expect(drawer.locator("tbody tr").last).to_contain_text("/refunds/0")
    expect(tab.go(f"/experiments/{experiment}?item=1").locator(".drawer")).to_contain_text("/refunds/0")
    expect(tab.go("/evals/answers/settings").locator("main")).to_contain_text("shop.py:Shop")
