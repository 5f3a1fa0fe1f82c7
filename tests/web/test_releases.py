"""What the pages say of a version before it goes live."""

import asyncio

from playwright.sync_api import expect

from tests.support.api import numbered
from tests.support.conversations import add_test, replace_a_failing_version, run_tests, says
from tests.support.stand_ins import echo

DEPLOY = "/agents/agent/deploy"


def test_a_rollback_goes_where_its_confirmation_said_and_names_failing_tests(tab, api, serve):
    replace_a_failing_version(api, serve(echo).url, "100% parting")

    page = tab.go(DEPLOY)
    tab.press("Roll back")
    expect(page.locator("#confirm p")).to_have_text("Make v1 live again? It fails 1 test: “100% parting”.")
    api.post("/agents/agent/rollback")
    tab.submit("Roll back")

    assert api.get("/agents/agent")["live"] == 1
    tab.press("Roll back")
    expect(page.locator("#confirm p")).to_have_text("Make v2 live again?")


def test_a_promotion_by_hand_names_the_gates_that_the_version_fails(tab, api, serve):
    api.add_eval(serve(echo).url, numbered(3), require={"items_passed": 1})
    api.run(version=api.add_version(serve(lambda _: {"output": "wrong"}).url)["version"])

    page = tab.go(DEPLOY)
    tab.press("Promote")

    expect(page.locator("#confirm p")).to_have_text("Make v2 live in place of v1? It did not pass 1 gate: “answers”.")


def test_a_pass_rate_is_of_a_whole_run_of_the_eval_as_it_now_reads(tab, api, serve):
    async def never(_):
        await asyncio.sleep(60)

    def shown(text):
        for path in ("/agents", DEPLOY):
            tab.page.goto(tab.base + path)
            expect(tab.page.locator("tbody tr").first).to_contain_text(text)

    def cancel_a_run():
        agent.behave = never
        api.post(f"/experiments/{api.start()}/cancel")
        agent.behave = echo

    agent = serve(echo)
    api.add_eval(agent.url, [*numbered(3), {"input": 3, "expected": 4}], version={"config": {"params": {"k": 1}}})
    cancel_a_run()
    shown("Cut short")
    api.run(sample=2)
    shown("Only some items")

    api.run()
    cancel_a_run()
    api.run(sample=2)
    agent.behave = lambda _: {"output": "wrong"}
    api.run(override={"params": {"k": 2}})
    api.run(version=api.add_version(agent.url, config={"params": {"k": 3}})["version"])
    shown("3/4")

    api.post("/datasets/cases/items", items=[{"input": 5, "expected": 5}])
    shown("Outdated")
    api.run()
    shown("0/5")
    api.patch("/evaluators/right", config={"fields": "all", "mode": "normalized"})
    shown("Outdated")
    tab.check()


def test_the_tests_tab_shows_no_other_versions_pass_as_the_drafts(tab, api, serve):
    agent = serve(lambda call: {"output": call["context"]["config"]["params"]["k"]})
    api.add_agent(agent.url, config={"params": {"k": "yes"}})
    add_test(api, says("yes"))
    run_tests(api)
    api.patch("/agents/agent/draft", config={"params": {"k": "no"}})
    page = tab.go("/agents/agent/tests")
    expect(page.locator("tbody tr")).to_contain_text("Not run yet On v1: passed")
    expect(page.locator(".banner")).to_contain_text("of another version")

    run_tests(api)
    run_tests(api, version=1)
    page.reload()
    expect(page.locator("tbody .badge")).to_have_text("Failed")
    expect(page.locator(".banner")).to_contain_text("1 failed")


def test_saving_keeps_a_secret_and_a_box_or_a_button_removes_it(tab, api, serve):
    def sent(version):
        api.run(version=version)
        return agent.headers[-1].get("X-Key"), checker.headers[-1].get("X-Key")

    agent, checker = serve(echo), serve(lambda _: {"scores": {"fine": True}})
    evaluator = {"name": "own", "kind": "code", "config": {"url": checker.url, "headers": {"X-Key": "own"}}}
    api.add_eval(agent.url, numbered(1), [evaluator], version={"target": {"headers": {"X-Key": "one"}}})
    api.add_model(agent.url, api_key="sk-one")

    tab.go("/models?model=judge")
    tab.field("USD per million input tokens").fill("3")
    tab.submit("Save")
    assert [api.get("/models/judge")[field] for field in ("input_price", "has_credentials")] == [3, True]
    tab.go("/models?model=judge")
    tab.field("Remove the stored key").check()
    tab.submit("Save")
    assert api.get("/models/judge")["has_credentials"] is False

    tab.go(DEPLOY)
    tab.press("New version")
    tab.field("Image").fill("two")
    tab.submit("Add the version")
    assert sent(2) == ("one", "own")
    tab.go(f"{DEPLOY}?version=2")
    tab.field("Secret headers").fill("X-Key: two")
    tab.submit("Replace the headers")
    assert sent(2) == ("two", "own")
    tab.go(f"{DEPLOY}?version=2")
    tab.press("Remove the headers")
    with tab.page.expect_navigation():
        tab.page.locator("#confirm [value=yes]").click()
    tab.go("/evaluators?evaluator=own")
    tab.field("Remove the stored headers").check()
    tab.submit("Save")
    assert sent(2) == (None, None)
