"""Making a monitor, scoring past runs with it, and going from a point of its plot to a bad run."""

from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.support.monitors import MONITOR, POLITE
from tests.support.production import report, run


def test_a_monitor_scores_past_runs_and_a_point_opens_them(tab, api):
    now = datetime.now(UTC)
    runs = [
        run(f"{version}-{day}-{n}", version=version, started_at=(now - timedelta(days=day)).isoformat(), output=output)
        for version, days, passing in [(1, range(1, 7), 9), (2, range(1, 4), 6)]
        for day in days
        for n, output in enumerate(["Sit, please."] * passing + ["Sit."] * (10 - passing))
    ]
    report(api, *runs)
    api.post("/evaluators", **POLITE)
    page = tab.go("/agents/agent/monitors")

    tab.press("New monitor")
    tab.field("Name").fill("watch")
    tab.field("manners").check()
    tab.check("new")
    tab.submit("Create the monitor")
    tab.press("Score past runs")
    expect(page.locator("[data-estimate]")).to_have_text("90 runs at no cost.")
    tab.submit("Score them")
    expect(page.get_by_role("row", name="Completed")).to_contain_text("90/90", timeout=30_000)
    tab.field("Share to score").fill("0.5")
    tab.submit("Save")
    tab.submit("7 days")
    tab.check("monitor")
    assert api.get(MONITOR)["sample"] == 0.5

    tab.go("/dashboard?days=7")
    expect(page.get_by_role("link", name="v1: 90% (79.9% to 95.3%), 54/60")).to_be_visible()
    with page.expect_navigation():
        page.locator("svg a[aria-label*='v2: 60%'] circle").first.click()
    expect(page.locator("tbody tr")).to_have_count(10)
    tab.submit("Failed", page.get_by_role("navigation", name="Result"))
    expect(page.locator("tbody tr")).to_have_count(4)
    tab.check("runs")
    with page.expect_navigation():
        page.locator("tbody .row-link").first.click()
    expect(page.locator(".score")).to_contain_text('expected text containing "please"')
