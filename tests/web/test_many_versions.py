"""A page holds the config of one version, however many an agent has."""

from playwright.sync_api import expect

from tests.support.stand_ins import echo


def version(number):
    schema = {"type": "string", "minLength": min(number, 7)}
    config = {"prompts": {"system": f"prompt-{number}."}, "params": {f"k{number}": 1}}
    return {"config": config, "capabilities": [{"name": "answer", "input_schema": schema}]}


def test_any_version_can_be_picked_and_those_of_one_schema_share_their_fit(tab, api, serve):
    agent = serve(echo)
    api.add_eval(agent.url, [{"input": "short"}], version=version(1))
    for number in range(2, 24):
        api.add_version(agent.url, **version(number))

    page = tab.go("/evals/answers/settings")
    assert page.content().count("prompt-") == 1
    expect(page.get_by_text("and 7 more with the same input schema")).to_be_visible()
    expect(page.get_by_text("1 of 1 item to fix")).to_have_count(2)
    expect(page.get_by_text("All 1 fit")).to_have_count(3)
    tab.submit("Versions with other input schemas")
    expect(page.get_by_text("All 1 fit")).to_have_count(2)

    tab.press("New experiment")
    page.get_by_text("More options").click()
    tab.field("Param: k1").fill("5")
    tab.field("Version").select_option("2")
    tab.field("Param: k2").fill("9")
    tab.submit("Start the experiment")
    started = api.wait(page.url.rpartition("/")[2])
    assert (started["version"], started["override"]) == (2, {"params": {"k2": 9}})

    page.goto(f"{tab.base}/agents/agent/deploy")
    expect(page.get_by_role("button", name="Promote")).to_have_count(20)
    tab.submit("Next page")
    expect(page.get_by_role("button", name="Promote")).to_have_count(2)
