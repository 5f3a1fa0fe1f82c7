"""Marking a judge's scores, and trying a rubric, in the browser."""

from playwright.sync_api import expect

from tests.support.judges import judged_eval, mark_all, run_judged_test


def test_mark_review_try_and_save(tab, new_tab, api, serve):
    judged_eval(api, serve)
    experiment = api.run(pack_size=10)

    page = tab.go(f"/experiments/{experiment['id']}?item=6")
    tab.submit("The judge is wrong")
    expect(page.locator("dialog[open]")).to_contain_text("Marked wrong")
    tab.check("marked")
    tab.go("/evaluators")
    tab.submit("Agreement")
    tab.submit("The judge is right")
    expect(page.locator("article")).to_have_count(8)
    [found] = api.get("/agreement", evaluator="tone")["criteria"]
    assert (found["marks"], found["false_passes"], found["sampled"]["marks"]) == (2, 1, 1)
    tab.check("review")

    mark_all(api, experiment, lambda number: number < 5)
    tab.submit("Disagreements")
    expect(page.locator("article")).to_have_count(3)
    tab.check("disagreements")
    viewer = new_tab().sign_in(api, "viewer")
    expect(viewer.go("/agreement?evaluator=tone&show=marks").locator("main button[data-api]")).to_have_count(0)

    tab.submit("Try a rubric")
    tab.field("Passes when").fill("Be strict.")
    tab.submit("Try it")
    expect(page.locator("#trial")).to_contain_text("3 fixed, 1 broken")
    tab.check("trial")
    assert api.get("/evaluators/tone")["version"] == 1
    tab.submit("Save what was tried")
    assert api.get("/evaluators/tone")["config"]["criteria"][0]["rubric"] == "Be strict."


def test_a_tests_judged_check_can_be_marked(tab, api, serve):
    test, test_run = run_judged_test(api, serve)

    tab.go(f"/agents/agent/test-runs/{test_run['id']}?test={test['id']}")
    tab.submit("The judge is wrong")
    tab.submit("How often the judge is right")
    tab.submit("Disagreements")

    expect(tab.page.locator("article")).to_contain_text("Hello.")
    tab.check("checks")


def test_an_admin_adds_a_code_evaluator_and_saving_it_again_changes_nothing(tab, api, serve):
    url = serve(dict).url
    hosted = api.post("/evaluators", name="hosted", kind="code", config={"image": "x", "params": {"n": 1}})

    tab.go("/evaluators")
    tab.press("New evaluator")
    tab.field("Name").fill("mine")
    tab.field("Kind").select_option("code")
    tab.field("URL").fill(url)
    tab.field("Headers").fill("X-Key: made-up")
    tab.submit("Create the evaluator")
    for name in ("hosted", "mine"):
        tab.go(f"/evaluators?evaluator={name}")
        tab.submit("Save")

    assert [(each["config"], each["version"]) for each in api.every("/evaluators")] == [
        (hosted["config"], 1),
        ({"url": url}, 1),
    ]
