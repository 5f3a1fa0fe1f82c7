"""A secret stays until it is replaced or removed, or its address changes."""

import pytest

from tests.support.api import numbered
from tests.support.conversations import add_test, run_tests, says
from tests.support.stand_ins import chat_reply, echo

DRAFT = "/agents/agent/draft"


def key(value):
    return {"headers": {"X-Key": value}}


def config(number):
    return {"params": {"k": number}}


@pytest.fixture
def agent(api, serve):
    """Version 1 is live, with the key `one`. `agent.sent(n)` is the key that a version is called with."""

    def sent(version, to=None):
        calls = (to or agent).headers
        calls.clear()
        api.run(version=version)
        return calls[0].get("X-Key")

    agent = serve(echo)
    agent.sent = sent
    api.add_eval(agent.url, numbered(1), version={"target": key("one"), "config": config(1)})
    return agent


def publish(api, **changes):
    api.patch(DRAFT, **changes)
    return api.post("/agents/agent/publish")["version"]


def test_a_version_that_comes_without_headers_has_those_of_its_url(api, agent, serve):
    assert api.add_version(agent.url, config=config(1))["version"] == 1
    api.add_version(agent.url, target=key("a candidate's"), config=config(2))
    api.add_version(agent.url, config=config(3))
    api.add_version(agent.url, config=config(2))
    api.add_version(agent.url, target={"headers": {}}, config=config(4))
    elsewhere = serve(echo)
    api.add_version(elsewhere.url)

    assert [agent.sent(version) for version in (1, 2, 3, 4)] == ["one", "a candidate's", "one", None]
    assert agent.sent(5, elsewhere) is None


def test_a_version_that_moves_leaves_its_headers_behind(api, agent, serve):
    elsewhere = serve(echo)
    api.add_version(agent.url, image="code")
    assert api.add_version(elsewhere.url, image="code")["version"] == 2
    assert agent.sent(2, elsewhere) is None


@pytest.mark.parametrize("origin", ["draft", "override"])
def test_no_candidate_changes_the_headers_of_a_live_version_that_was_made_from_another(api, agent, origin):
    if origin == "draft":
        publish(api, config=config(2))
    else:
        api.post(f"/experiments/{api.run(override=config(2))['id']}/candidate")
        api.post("/agents/agent/versions/2/promote")
    api.add_version(agent.url, config=config(3))
    api.add_version(agent.url, target=key("wrong"), config=config(4))

    run = api.post("/agents/agent/runs", input=1)
    api.get(f"/runs/{run['id']}", wait=60)
    assert agent.headers[-1]["X-Key"] == "one"
    api.add_version(agent.url, target=key("renewed"), config=config(1))
    assert agent.sent(2) == "renewed"


def test_a_versions_headers_are_replaced_and_removed(api, agent):
    publish(api, config=config(2))
    api.put("/agents/agent/versions/2/headers", **key("two"))
    assert (agent.sent(1), agent.sent(2)) == ("one", "two")
    api.put("/agents/agent/versions/2/headers", headers={})
    assert agent.sent(2) is None
    hosted = api.post("/agents/agent/versions", target={"kind": "http"}, image="hosted")["version"]
    api.refused(409, "PUT", f"/agents/agent/versions/{hosted}/headers", key("nowhere to go"))


def test_headers_that_were_meant_for_one_url_are_not_sent_to_the_next(api, agent, serve):
    path, elsewhere = "/agents/agent/versions/2", serve(echo)
    api.add_version(agent.url, image="code")
    read = {"If-Match": api.send("GET", path).headers["ETag"]}
    api.add_version(elsewhere.url, image="code")

    problem = api.refused(412, "PUT", f"{path}/headers", key("two"), headers=read)

    assert problem["changes"] == [{"field": "url", "current": elsewhere.url}]
    assert agent.sent(2, elsewhere) is None


def test_a_draft_keeps_the_headers_while_its_url_stays(api, agent, serve):
    target, elsewhere = {"kind": "http", "url": agent.url}, serve(echo)
    assert agent.sent(publish(api, target=target | {"timeout": 5})) == "one"
    api.patch(DRAFT, target=target | key("two"))
    assert agent.sent(publish(api, target=target | {"timeout": 6})) == "two"
    publish(api, config=config(2))
    assert agent.sent(publish(api, image="code")) == "two"

    assert api.patch(DRAFT, target=target | {"timeout": 6, "headers": {}})["changes"] == ["target.headers"]
    assert agent.sent(publish(api)) is None
    api.patch(DRAFT, target=target | key("three"))
    assert agent.sent(publish(api, target=target | {"url": elsewhere.url}), elsewhere) is None


def test_an_endpoint_that_is_renewed_without_headers_keeps_them(api, agent, serve):
    host = serve(echo)
    api.post("/agents/agent/versions", target={"kind": "http"}, image="code")
    for headers, sent in ((key("host"), "host"), ({}, "host"), ({"headers": {}}, None)):
        api.put("/agents/agent/endpoints", image="code", url=host.url, **headers)
        assert agent.sent(2, host) == sent


@pytest.mark.parametrize("branch", [None, "topic"])
def test_an_eval_file_without_headers_keeps_them(api, agent, branch):
    file = {"name": "agent", "target": {"kind": "http", "url": agent.url}, "config": config(2)}
    applied = api.post("/apply", origin="file", branch=branch, agent=file)
    assert [agent.sent(version) for version in (1, applied["version"]["version"])] == ["one", "one"]


def test_a_models_key_and_options_stay_until_replaced_removed_or_moved(api, serve):
    model, elsewhere = (serve(lambda _: chat_reply("yes")) for _ in range(2))
    api.add_model(model.url, name="main", api_key="sk-one", options={"organization": "org-one"})
    api.post("/agents", name="agent")
    api.post("/agents/agent/versions", target={"kind": "prompt", "model": "main"})
    add_test(api, says("yes"))

    def sent_after(to=model, **settings):
        api.put("/models/main", **{"model": "openai/stand-in", "api_base": to.url} | settings)
        to.headers.clear()
        run_tests(api)
        return to.headers[0]["Authorization"].removeprefix("Bearer "), to.headers[0].get("OpenAI-Organization")

    assert sent_after(input_price=1, model="openai/newer") == ("sk-one", "org-one")
    assert sent_after(api_key="sk-two") == ("sk-two", "org-one")
    assert sent_after(api_key=None) == ("none", "org-one")
    assert sent_after(api_key="sk-three", options={}) == ("sk-three", None)
    assert sent_after(elsewhere) == ("none", None)


@pytest.mark.parametrize(
    ("before", "after", "stays"),
    [
        ("openai/one", "openai/two", True),
        ("openai/one", "anthropic/one", False),
        ("gpt-4o", "claude-3", False),
        ("huggingface/http://127.0.0.1:1", "huggingface/http://127.0.0.1:2", False),
    ],
)
def test_a_key_never_follows_a_model_to_another_provider(api, before, after, stays):
    api.post("/models", name="main", model=before, api_key="sk-one")
    assert api.put("/models/main", model=after)["has_credentials"] is stays
