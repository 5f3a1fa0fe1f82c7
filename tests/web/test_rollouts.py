"""A rollout on the Deploy tab, and an alert on the Alerts tab."""

from playwright.sync_api import expect

from tests.support.rollouts import BAD, CRASH, GOOD, add_canary, report_many, report_pairs


def test_a_canary_is_followed_until_it_is_taken_out_and_an_incident_is_accepted(tab, api):
    add_canary(api)
    report_many(api, [GOOD] * 200)

    page = tab.go("/agents/agent/deploy")
    tab.press("Roll out")
    tab.submit("Start the rollout")
    tab.press("Change the share")
    page.locator("dialog[open]").get_by_label("Share of production").fill("0.25")
    tab.submit("Save")
    report_pairs(api, [BAD, GOOD] * 3)
    expect(page.locator("#rollout")).to_contain_text("50% on v2, against 100% on v1", timeout=30_000)
    expect(page.get_by_label("Rollout")).to_contain_text("v2 serves 25% of production")
    tab.check("running")
    report_pairs(api, [BAD] * 14)
    expect(page.get_by_label("Rollout")).to_contain_text("v2 was taken out", timeout=30_000)
    expect(page.get_by_role("button", name="Roll out")).to_be_visible()

    tab.go("/agents/agent/alerts")
    tab.press("New alert")
    tab.field("Name").fill("health")
    tab.submit("Create the alert")
    report_many(api, [CRASH] * 30)
    expect(page.get_by_role("row", name="Open")).to_contain_text("The error rate rose from 0.0%", timeout=30_000)
    tab.check("incident")
    page.goto(tab.base + "/dashboard")
    expect(page.locator(".notice")).to_contain_text("The error rate rose")
    page.go_back()
    tab.press("Accept")
    tab.submit("Accept")
    assert api.every("/incidents", status="open") == []
    tab.submit("See the rollout")
    tab.check("ended")
    tab.submit(api.every("/rollouts")[0]["runs"][0][:12])
    expect(page.locator("main")).to_contain_text("No.")
