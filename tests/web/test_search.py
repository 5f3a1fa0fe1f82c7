"""Finding a production run, and making an item of it."""

from playwright.sync_api import expect

from tests.support.production import report, run


def test_a_failed_turn_is_found_and_becomes_an_item(tab, api):
    chat = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "Where is my lamp?"}]
    asked = {"session": "s", "user": "ann", "started_at": "2026-03-01T10:20:30Z", "metadata": {"plan": "pro"}}
    report(api, run(1, input=chat), run(2, input="And the lamp?", error="Timeout", **asked), run(3))
    api.post("/datasets", name="cases")
    page = tab.go("/runs")

    page.get_by_label("Search runs").fill("lamp")
    tab.submit("Search")
    expect(page.locator("tbody .row-link")).to_have_text(["Where is my lamp?", "And the lamp?"])
    page.get_by_text("More filters").click()
    tab.field("Metadata").fill("plan=pro")
    tab.field("Before").fill("2026-03-02T00:00")
    tab.submit("Search")
    expect(page.locator("tbody time")).to_have_text(["2026-03-01 10:20:30"])
    tab.check("filtered")
    tab.submit("And the lamp?")
    tab.press("Add to dataset")
    tab.field("Input").fill("Where is the lamp of order 7?")
    tab.field("Expected answer").fill("On its way.")
    tab.submit("Add to the draft")
    tab.submit("Item 1 of cases")
    tab.submit("Open the run that it came from")

    expect(page.locator("h1")).to_contain_text("And the lamp?")
    [item] = api.every("/datasets/cases/items")
    assert (item["input"], item["expected"]) == ("Where is the lamp of order 7?", "On its way.")
