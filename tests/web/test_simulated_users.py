"""Write a test whose person a model plays, read the conversation, and freeze it."""

from playwright.sync_api import expect

from tests.support.conversations import customer, says
from tests.support.stand_ins import verdicts


def test_a_played_person_is_written_read_and_frozen(tab, api, serve):
    api.add_model(serve(customer).url, "actor")
    api.add_model(serve(lambda _: verdicts(kept_to_facts=True, kept_to_goal=True, left_in_time=True)).url, "critic")
    scenario = {"input": {"goal": "A refund.", "knows": {"order": 7}}, "expected": "Which order?"}
    api.add_eval(serve(lambda _: {"output": "Which order?"}).url, [scenario])
    page = tab.go("/agents/agent/tests")
    page.locator("summary", has_text="Add test").click()
    tab.press("Simulated")
    tab.field("Name").fill("Asks")
    tab.field("A model plays the person").check()
    tab.field("Goal").fill("Get <b>money</b> back.")
    tab.field("What the person knows (optional)").fill('{"order": 1042}')
    tab.field("Turns at most").fill("2")
    tab.field("Audited by").select_option("critic")
    tab.check("writing")
    tab.submit("Save the test")
    expect(page.locator(".drawer")).to_contain_text("Get <b>money</b> back.")
    api.post("/agents/agent/tests/1/checks", **says("order"))

    tab.submit("Run this test", page.locator(".drawer"))
    expect(page.locator("#results")).to_contain_text("The person ran out of turns.")
    tab.press("Asks")
    expect(page.locator(".drawer")).to_contain_text("was about to say: It is 1042.")
    tab.check("out of turns")
    tab.submit("Freeze as a scripted test")
    expect(page.locator(".drawer .bubble")).to_have_text(["I want a refund.", "It is 1042."])

    tab.go("/evals/answers/settings")
    tab.field("A model plays the user").check()
    tab.field("Turns at most").fill("2")
    tab.submit("Save")
    tab.go(f"/experiments/{api.run()['id']}?item=1")
    expect(page.locator(".drawer .bubble")).to_have_text(
        ["I want a refund.", "Which order?", "It is 7.", "Which order?"]
    )
