"""Files and pasted text, on their way into a dataset and into the grid."""

from playwright.sync_api import expect

from tests.support.files import workbook
from tests.web.browsing import PASTE, add_rows


def choose(tab, label, value):
    expect(tab.page.locator("[aria-busy]")).to_have_count(0)
    tab.field(label).select_option(value)


def test_a_file_is_looked_over_imported_and_undone(tab, api):
    api.post("/datasets", name="cases")
    api.ok("POST", "/datasets/cases/import", content="id,input,expected\n1,old,kept")
    before = api.every("/datasets/cases/items")
    rows = [["Our cases"], [], ["ID", "Customer message", "What we should say"], [1, "Hi", "Hello"], [2, "Bye", "Bye"]]
    content = workbook(Broken=[["id", "question"], [1, "a"], [1, "b"]], Ours=rows)
    page = tab.go("/datasets/cases")
    tab.press("Import a file")
    tab.field("File").set_input_files({"name": "cases.xlsx", "mimeType": "text/plain", "buffer": content})
    expect(page.locator("#import [data-problem]")).to_contain_text("also on line 2")
    choose(tab, "Sheet", "Ours")
    expect(page.locator("[data-notes]")).to_contain_text("1 will be added, 1 replaced")
    tab.press("Import")
    expect(tab.field("The right answer is in")).to_have_attribute("aria-invalid", "true")
    tab.check("import-question")
    choose(tab, "The right answer is in", "What we should say")
    choose(tab, "Customer message", "input")
    expect(page.locator("[aria-busy]")).to_have_count(0)
    assert api.every("/datasets/cases/items") == before

    tab.submit("Import")
    stored = [(item["input"], item["expected"]) for item in api.every("/datasets/cases/items")]
    assert stored == [("Hi", "Hello"), ("Bye", "Bye")]
    tab.submit("Undo the import")
    assert api.every("/datasets/cases/items") == before


def test_pasted_columns_and_lines_are_cases_and_a_lone_answer_is_whole(tab, api, serve):
    api.add_agent(serve(lambda _: {"output": "Paris"}).url)
    page = tab.go("/agents/agent/eval/new")
    tab.field("Input of case 1").evaluate(PASTE, 'Question\r\n"Two\nlines, ""quoted"""\r\nHi, where is my order?\r\n')
    tab.field("Right answer of case 1").evaluate(PASTE, "wrong\nwrong\nwrong")
    tab.press("Undo the paste")
    tab.field("Right answer of case 1").evaluate(PASTE, "Paris\nParis")
    tab.press("Paste rows")
    tab.field("Rows from a spreadsheet").fill("[urgent] Help, please\nHi, again")
    tab.press("Continue")
    add_rows(tab, 2)
    tab.press("Add an input field")
    tab.press("Remove the column Input field_2")
    tab.field("Field of the Right answer").fill("capital")
    tab.field("Name of the eval").fill("whole")
    expect(page.locator("#whole-answer")).to_be_visible()
    tab.check("grid")
    tab.submit("Create and run")

    assert [(item["input"], item["expected"]) for item in api.every("/datasets/whole/items")] == [
        ('Two\nlines, "quoted"', "Paris"),
        ("Hi, where is my order?", "Paris"),
        ("[urgent] Help, please", None),
        ("Hi, again", None),
    ]
