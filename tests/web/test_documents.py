"""From files to accepted items, in the browser."""

from playwright.sync_api import expect

from tests.support.documents import add_writer, facts, pdf


def test_cases_are_written_from_documents_and_accepted(tab, api, serve):
    add_writer(api, serve, items=[{"input": "What does part 4 cost?"}])
    page = tab.go("/datasets/cases/documents")
    tab.press("Add documents")
    files = {"<i>prices.md": f"# `<b>Prices</b>`\n\n{facts(1, 5)}".encode(), "scan.pdf": pdf([])}
    tab.field("Files").set_input_files([{"name": name, "mimeType": "", "buffer": it} for name, it in files.items()])
    tab.press("Add")
    expect(page.locator("dialog[open] [data-problem]")).to_contain_text("scan.pdf cannot be used", timeout=60_000)
    tab.submit("Cancel")

    tab.press("Write cases")
    tab.field("Questions").fill("6")
    page.keyboard.press("Tab")
    expect(page.locator("[data-estimate]")).to_contain_text("judge would write 6 questions (1 unanswerable)")
    tab.check("write-cases")
    tab.submit("Propose cases")
    expect(page.get_by_role("button", name="Accept all")).to_be_visible(timeout=60_000)
    expect(page.locator("#generation")).to_contain_text("<i>prices.md, <b>Prices</b>")
    tab.check("generation")
    page.get_by_role("row", name="What does part 1 cost?").get_by_role("checkbox").check()
    tab.submit("Accept 1 case")
    page.get_by_role("row", name="What does part 2 cost?").get_by_role("link").click()
    expect(page.locator("dialog[open]")).to_contain_text("Part 2 costs 1002 euros")
    tab.field("Expected answer").fill("A lot.")
    tab.check("case")
    tab.submit("Accept")
    tab.submit("Dropped 1")
    expect(page.locator("#generation tbody")).to_contain_text("It repeats item 1.")
    tab.check("dropped")
    tab.submit("Accept all")

    expect(page.get_by_text("Model-written")).to_have_count(5)
    tab.check("items")
    assert [item["expected"] for item in api.every("/datasets/cases/items")][1:3] == ["1001 euros", "A lot."]
