"""The gate in the pages."""

from playwright.sync_api import expect

from tests.support.comparisons import run, set_up
from tests.support.stand_ins import echo


def test_a_gate_is_set_shown_and_its_run_accepted(tab, api, serve):
    agent = set_up(api, serve, echo, items=12)
    run(api)
    page = tab.go("/evals/answers/settings")
    tab.field("Gate its experiments").check()
    tab.field("Not worse than the baseline").check()
    tab.field("Scores").fill("output: 0.5")
    tab.submit("Save")
    assert api.get("/evals/answers")["require"] == {"scores": {"output": 0.5}, "no_regression": True}
    agent.behave = lambda call: {"output": "wrong"}
    broken = run(api)

    tab.go("/experiments")
    expect(page.locator("tbody tr").first).to_contain_text("Gate failed")
    expect(page.locator("tbody tr").first).to_contain_text("Worse")
    expect(page.locator("tbody .badge.good")).to_have_count(0)
    tab.go(f"/experiments/{broken['id']}")
    expect(page.get_by_role("region", name="Gate")).to_contain_text("it is worse than the baseline")
    tab.press("Accept as a baseline")
    tab.submit("Accept as a baseline")
    assert not api.get(f"/experiments/{broken['id']}")["barred"]

    tab.go("/evals/answers/settings")
    tab.field("Gate its experiments").uncheck()
    tab.submit("Save")
    assert api.get("/evals/answers")["require"] is None


def test_an_experiment_that_was_compared_with_a_saved_report_opens(tab, api, server, serve):
    elsewhere = server.new_environment()
    set_up(elsewhere, serve, echo, items=12)
    saved = elsewhere.get(f"/experiments/{run(elsewhere)['id']}/as-baseline")
    set_up(api, serve, echo, items=12)
    agent = {"name": "agent", "target": {"kind": "http", "url": serve(lambda call: {"output": "wrong"}).url}}
    evals = [{"name": "filed", "dataset": "cases", "evaluators": ["right"]}]
    snapshot = api.post("/apply", origin="file", agent=agent, evals=evals)["snapshot"]
    ended = api.wait(api.post(f"/snapshots/{snapshot}/evals/filed/experiments", saved_baseline=saved)["id"])

    page = tab.go(f"/experiments/{ended['id']}?change=broken&item=1")

    expect(page.get_by_role("region", name="Verdict")).to_contain_text("a saved report of v1")
    expect(page.locator("#runs tbody tr")).to_have_count(12)
