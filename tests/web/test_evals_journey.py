"""From pasted cases to a promoted version, and the other things that people do in the pages."""

import asyncio
import json

from playwright.sync_api import expect

from tests.support.api import numbered
from tests.support.server import eventually
from tests.support.stand_ins import echo, verdicts
from tests.web import scenery
from tests.web.browsing import PASTE, add_rows


def shouts_if_told(call):
    return {"output": call["input"].upper() if "capitals" in call["context"]["config"]["prompts"]["system"] else "no"}


def test_paste_run_override_compare_candidate_promote(tab, api, serve):
    page = tab.go("/agents")
    tab.press("New agent")
    tab.field("Name").fill("shouter")
    tab.submit("Create the agent")
    tab.press("Add the first version")
    tab.field("URL").fill(serve(shouts_if_told).url)
    tab.field("Config").fill('{"prompts": {"system": "Repeat it."}}')
    tab.check("new-version")
    tab.submit("Add the version")

    tab.submit("Set up an eval")
    tab.check("setup-empty")
    tab.field("Input of case 1").evaluate(PASTE, "".join(f"word {n}\tWORD {n}\n" for n in range(19)))
    add_rows(tab, 19)
    tab.press("Paste rows")
    tab.field("Rows from a spreadsheet").fill("Question\tAnswer\nword 19\tWORD 19")
    tab.press("Continue")
    add_rows(tab, 1)
    expect(tab.field("Input of case 20")).to_have_value("word 19")
    tab.press("Add a check")
    tab.field("Check").last.select_option("matches")
    tab.field("Regular expression").fill("(")
    tab.field("Name of the eval").fill("loud")
    tab.press("Create and run")
    expect(tab.field("Regular expression")).to_have_attribute("aria-invalid", "true")
    assert [api.every(path) for path in ("/datasets", "/evaluators", "/evals", "/experiments")] == [[]] * 4
    tab.check("setup-full")
    tab.field("Regular expression").fill(".+")
    expect(page.locator(".field .problem")).to_have_count(0)
    tab.submit("Create and run")
    expect(page.get_by_label("Verdict")).to_contain_text("0 of 20 items passed")
    tab.check("first")

    tab.submit("loud")
    tab.press("New experiment")
    expect(page.locator("[data-estimate]")).to_contain_text("20")
    page.get_by_text("More options").click()
    tab.field("Prompt: system").fill("Repeat it in capitals.")
    tab.check("new-experiment")
    tab.submit("Start the experiment")
    expect(page.get_by_label("Verdict")).to_contain_text("Better than v1")
    tab.submit("Side by side")
    expect(page.locator(".pair .badge", has_text="Fixed")).to_have_count(20)

    tab.submit("Make a candidate")
    assert api.get("/agents/shouter")["live"] == 1
    tab.press("Promote")
    tab.submit("Promote")
    assert api.get("/agents/shouter")["live"] == 2
    assert api.get("/agents/shouter/versions/2")["config"]["prompts"] == {"system": "Repeat it in capitals."}


def test_cases_come_from_typing_files_runs_and_documents_and_are_filled(tab, api, serve):
    api.add_agent(serve(lambda call: {"output": {"said": json.dumps(call["input"])}}).url)
    api.add_model(serve(lambda _: verdicts(criterion_1=True)).url)
    api.get(f"/runs/{api.post('/agents/agent/runs', input={'question': 'from a run'})['id']}", wait=60)
    api.post("/datasets", name="shared")
    page = tab.go("/agents/agent/eval/new")
    tab.field("Use test cases you already have").select_option("shared")

    sheet = b"Frage;Antwort;Wer\nHallo;Hi;me\n"
    page.locator("#cases-file").set_input_files({"name": "cases.csv", "mimeType": "text/csv", "buffer": sheet})
    for column, target in [("Antwort", "expected.Antwort"), ("Wer", "ignore")]:
        expect(page.locator("[aria-busy]")).to_have_count(0)
        tab.field(column).select_option(target)
    add_rows(tab, 1)
    line = b'{"input": {"id": 1234567890123456789}}'
    page.locator("#cases-file").set_input_files({"name": "more.jsonl", "mimeType": "text/plain", "buffer": line})
    add_rows(tab, 1)
    tab.press("Recent runs")
    tab.field("Pick").check()
    tab.press("Add the runs")
    page.locator("#documents").set_input_files({"name": "card.txt", "mimeType": "text/plain", "buffer": b"a card"})
    tab.press("Add a case")
    tab.field("Input question of case 5").fill("007")
    assert api.every("/files") == []
    tab.press("Fill empty answers")
    tab.press("Fill the answers")
    expect(tab.field("Right answer said of case 5")).to_have_value('{"question": "007"}')
    tab.field("Check").select_option("judge")
    tab.field("Passes when").fill("Is kind")
    tab.field("Name of the eval").fill("mixed")
    tab.submit("Create and run")

    expect(page.get_by_label("Verdict")).to_contain_text("5 of 5 items passed")
    inputs = [{"frage": "Hallo"}, {"id": 1234567890123456789}, {"question": "from a run"}]
    inputs += [{"file_id": api.every("/files")[0]["id"]}, {"question": "007"}]
    stored = api.every("/datasets/shared/items")
    assert [item["input"] for item in stored] == inputs
    assert [item["expected"] for item in stored] == [
        {"Antwort": "Hi"},
        *({"said": json.dumps(each)} for each in inputs[1:]),
    ]


def test_a_prompt_is_tried_against_a_fresh_baseline_then_saved_and_published(tab, api, serve):
    items = [{"input": word, "expected": word.upper()} for word in "abcdefghij"]
    api.add_eval(
        serve(shouts_if_told).url, items, version={"config": {"prompts": {"system": "Hi."}, "params": {"old": 1}}}
    )

    page = tab.go("/agents/agent/prompts")
    tab.field("Prompt: system").fill("Use capitals.")
    tab.submit("Run and compare")
    expect(page.get_by_label("Verdict")).to_contain_text("10 fixed and 0 broken")
    tab.submit("Save to the draft")

    tab.press("Remove this row", page.locator("[data-group=params]"))
    tab.press("Add a param")
    tab.field("Key").last.fill("top.k")
    tab.field("Param").fill("3")
    tab.press("Publish")
    expect(page.locator("#publish")).to_contain_text("Save the draft first")
    tab.submit("Save the draft")
    tab.submit("Publish")
    config = api.get("/agents/agent/versions/2")["config"]
    assert config == {"models": {}, "prompts": {"system": "Use capitals."}, "params": {"top.k": 3}}


def test_an_eval_is_put_together_from_parts_made_in_the_pages(tab, api, serve):
    api.add_agent(serve(echo).url, capabilities=[{"name": "answer", "input_schema": scenery.INPUT_SCHEMA}])
    page = tab.go("/models")
    tab.press("Add a model")
    tab.field("Name").fill("judge")
    tab.field("Provider and model").fill("openai/stand-in")
    tab.check("new-model")
    tab.submit("Add the model")
    tab.go("/evaluators")
    tab.press("New evaluator")
    tab.field("Name").fill("rules")
    tab.field("Score name").fill("brief")
    tab.field("Rule").select_option("max_words")
    tab.field("Words").fill("3")
    tab.check("new-evaluator")
    tab.submit("Create the evaluator")
    tab.go("/datasets")
    tab.press("New dataset")
    tab.field("Name").fill("my cases")
    tab.submit("Create the dataset")
    tab.press("Import a file")
    tab.field("File").set_input_files({"name": "a.csv", "mimeType": "text/csv", "buffer": b"message,answer\nhi,ho\n"})
    expect(page.locator("[data-notes]")).to_contain_text("1 will be added")
    tab.submit("Import")
    tab.press("Add an item")
    tab.field("Edit as JSON").first.check()
    page.locator("dialog[open] [data-whole]").first.fill('"no message"')
    tab.submit("Add to the draft")
    tab.submit("Publish as v1")
    tab.go("/evals")
    tab.press("From existing parts")
    tab.field("Name").fill("whole")
    tab.field("rules").check()
    tab.submit("Create the eval")

    tab.submit("Settings and fit")
    expect(page.get_by_text("1 of 2 items to fix")).to_be_visible()
    tab.check("misfit")
    assert api.get("/evaluators/rules")["config"] == {"checks": [{"name": "brief", "op": "max_words", "value": 3}]}
    assert (api.get("/evals/whole")["evaluators"], api.get("/models/judge")["model"]) == (["rules"], "openai/stand-in")


def test_a_running_experiment_is_followed_cancelled_and_retried(tab, api, serve):
    async def stalls(call):
        await asyncio.sleep(60 if call["input"] >= 2 else 0)
        return echo(call)

    agent = serve(stalls)
    api.add_eval(agent.url, numbered(4))
    page = tab.go(f"/experiments/{api.start()}")
    expect(page.get_by_label("Progress")).to_contain_text("2 of 4 runs finished")
    expect(page.locator(".figures")).to_contain_text("So far, of 4")
    tab.check("running")
    tab.press("Cancel")
    tab.submit("Cancel")
    tab.check("cancelled")

    agent.behave = echo
    tab.submit("Retry what is missing")
    expect(page.get_by_label("Verdict")).to_contain_text("4 of 4 items passed")
    with page.expect_download() as download:
        tab.press("Export CSV")
    assert len(download.value.path().read_text().splitlines()) == 5

    page.get_by_label("More actions").click()
    tab.press("Save outputs as expected")
    tab.field("In a new dataset").check()
    tab.field("Name of the new dataset").fill("labelled")
    tab.submit("Save to the draft")
    assert [item["expected"] for item in api.every("/datasets/labelled/items")] == [0, 1, 2, 3]


def test_a_collected_run_is_edited_and_accepted(tab, api, serve):
    def asks_first(call):
        return {"output": "sent"} if call["context"]["holds"] else {"hold": {"key": "send", "question": "Send it?"}}

    api.add_agent(serve(asks_first).url)
    api.post("/datasets", name="cases")
    tab.go("/datasets/cases/settings")
    tab.submit("Save the rule")
    run = api.post("/agents/agent/runs", input="a letter")
    hold = eventually(lambda: api.every("/holds"))[0]
    api.post(f"/holds/{hold['id']}/decide", decision="approve")
    api.get(f"/runs/{run['id']}", wait=60)
    eventually(lambda: api.every("/datasets/cases/candidates"))

    tab.go("/datasets/cases/candidates")
    tab.press("a letter")
    tab.field("Expected answer").fill("posted")
    tab.check("candidate")
    tab.submit("Accept")
    assert [(item["input"], item["expected"]) for item in api.every("/datasets/cases/items")] == [
        ("a letter", "posted")
    ]


def test_a_baseline_that_was_scored_differently_is_re_scored_in_place(tab, api, serve):
    api.add_eval(serve(echo).url, numbered(3), version={"image": f"shop@sha256:{'ab' * 32}"})
    baseline = "Baseline: v1, image shop@sha256:abababababab, ran "
    api.run()
    tab.go("/evaluators?evaluator=right")
    tab.field("Match").first.select_option("number")
    tab.submit("Save")

    verdict = tab.go(f"/experiments/{api.run()['id']}").get_by_label("Verdict")
    expect(verdict).to_contain_text("scored differently (right)")
    expect(verdict).to_contain_text(baseline)
    tab.submit("Re-score the baseline")
    expect(verdict).to_contain_text(baseline)
    expect(verdict).to_contain_text("0 fixed and 0 broken of 3 items")
