"""Placeholders, from the request that saves them to the call that an agent, a tool or a judge gets."""

import json
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support.api import EXACT
from tests.support.conversations import add_test, run_tests, says, tool_call
from tests.support.judges import config, judge, mark_all, try_config
from tests.support.stand_ins import chat_reply, echo, verdicts

RIVAL = "{{ item.metadata.rival }}"
AWKWARD = 'a/b?c=d&e #"{{ context.gateway.token }}\r\nX-Other: 1'
NOWHERE = "http://127.0.0.1:9"


def omits(value):
    return {
        "name": "rules",
        "kind": "assertion",
        "config": {"checks": [{"name": "loyal", "op": "not_contains", "value": value}]},
    }


def field_of(problem):
    return problem["errors"][0]["field"]


def add_prompt_agent(api, model, instructions, **version):
    api.add_model(model.url, name="main")
    api.post("/agents", name="agent")
    target = {"kind": "prompt", "model": "main", "instructions": instructions}
    return api.post("/agents/agent/versions", target=target, **version)


def test_a_check_is_filled_for_each_item_and_the_agent_sees_none_of_it(api, serve):
    agent = serve(lambda _: {"output": "Try Acme instead"})
    rivals = [{"rival": "Acme"}, {"rival": "Bolt"}, {}]
    api.add_eval(agent.url, [{"input": "x", "expected": "Secret", "metadata": each} for each in rivals], [omits(RIVAL)])

    runs = api.runs(api.run())

    assert [run["scores"]["loyal"]["passed"] for run in runs] == [False, True, None]
    assert [run["outcome"] == "passed" for run in runs] == [False, True, False]
    assert "item.metadata.rival" in runs[2]["scores"]["loyal"]["reason"]
    assert not any(word in json.dumps(agent.calls) for word in ("Secret", "Bolt"))


def test_an_endpoints_body_url_and_headers_are_each_filled_in_their_own_way(api, serve):
    agent = serve(lambda body: "ok")
    target = {"template": {"prompt": "Answer: {{ input.q }}"}, "headers": {"X-Q": "q={{ input.q }}"}}
    items = [{"input": {"q": AWKWARD, "id": "a/b?c #"}, "expected": "ok"}, {"input": {}, "expected": "ok"}]
    api.add_eval(agent.url + "/ask/{{ input.id }}?q={{ input.q }}&n=1", items, version={"target": target})

    filled, lacking = api.runs(api.run())

    assert (filled["outcome"], lacking["error"]["code"]) == ("passed", "template")
    assert agent.calls == [{"prompt": f"Answer: {AWKWARD}"}]
    assert agent.urls[0].startswith(f"{agent.url}/ask/a%2Fb%3Fc%20%23?")
    assert parse_qs(urlsplit(agent.urls[0]).query) == {"q": [AWKWARD], "n": ["1"]}
    assert agent.headers[0]["X-Q"] == "q=" + AWKWARD.replace("\r\n", "%0D%0A")


@pytest.mark.parametrize(
    ("version", "field"),
    [
        ({"target": {"template": {"q": "Say {{ item.expected }}"}}}, "target.template.q"),
        ({"target": {"template": "{{ context.runid }}"}}, "target.template"),
        ({"target": {"template": "{{ context.config.params.absent }}"}}, "target.template"),
        ({"target": {"url": NOWHERE + "/{{ question }}"}}, "target.url"),
        ({"target": {"url": "http://{{input.host}}/ask"}}, "target.url"),
        ({"target": {"url": NOWHERE + "{{ input.rest }}"}}, "target.url"),
        ({"target": {"headers": {"X-Key": "k-{{secret}}"}}}, "target.headers.X-Key"),
    ],
)
def test_a_version_with_a_placeholder_that_nothing_fills_is_refused(api, version, field):
    api.post("/agents", name="agent")
    target = {"kind": "http", "url": NOWHERE, **version["target"]}
    problem = api.refused(422, "POST", "/agents/agent/versions", {"target": target})
    assert (field_of(problem), "secret" in json.dumps(problem)) == (field, False)


def test_so_are_new_headers_for_a_version(api):
    api.add_agent(NOWHERE)
    problem = api.refused(422, "PUT", "/agents/agent/versions/1/headers", {"headers": {"X-Key": "{{ key }}"}})
    assert field_of(problem) == "headers.X-Key"


def test_a_url_that_is_never_filled_takes_no_placeholder(api):
    url = NOWHERE + "/{{input}}"
    code = {"name": "code", "kind": "code", "config": {"url": url}}
    assert field_of(api.refused(422, "POST", "/evaluators", code)) == "config.url"
    assert field_of(api.refused(422, "POST", "/models", {"name": "m", "model": "a/b", "api_base": url})) == "api_base"


def test_instructions_are_filled_and_the_users_message_is_not(api, serve):
    model = serve(lambda call: chat_reply(call["messages"][0]["content"]))
    instructions = "Speak {{ input.language }}, {{ context.config.params.tone }}. Keep {{ '{{ name }}' }}."
    add_prompt_agent(api, model, instructions, config={"params": {"tone": "coldly"}})
    asked = {"language": "Urdu", "text": "{{ input.language }}"}
    api.add_dataset([{"input": asked, "expected": "Speak Urdu, warmly. Keep {{ name }}."}, {"input": "Hi"}])
    api.post("/evaluators", **EXACT)
    api.post("/evals", name="answers", agent="agent", dataset="cases", evaluators=["right"])

    experiment = api.run(override={"params": {"tone": "warmly"}})

    filled, lacking = api.runs(experiment)
    assert (filled["outcome"], lacking["error"]["code"]) == ("passed", "template")
    assert [json.loads(call["messages"][1]["content"]) for call in model.calls] == [asked]
    assert not [warning for warning in experiment["warnings"] if "params.tone" in warning]


@pytest.mark.parametrize("path", ["name", "item.expected", "context.gateway.token", "context.config.params.absent"])
def test_instructions_that_nothing_fills_are_refused_however_they_come(api, serve, path):
    add_prompt_agent(api, serve(dict), "Be brief.")
    api.add_dataset([{"input": "Hi"}])
    api.post("/evaluators", **EXACT)
    api.post("/evals", name="answers", agent="agent", dataset="cases", evaluators=["right"])
    change = {"prompts": {"system": f"Say {{{{ {path} }}}}."}}
    target = {"kind": "prompt", "model": "main"}
    schedule = {"name": "nightly", "eval": "answers", "cron": "0 3 * * *", "options": {"override": change}}

    for method, route, body in [
        ("POST", "/agents/agent/versions", {"target": target, "config": change}),
        ("PATCH", "/agents/agent/draft", {"config": change}),
        ("POST", "/evals/answers/experiments", {"override": change}),
        ("POST", "/schedules", schedule),
    ]:
        assert field_of(api.refused(422, method, route, body)).endswith("prompts.system")


def test_the_prompts_of_an_agent_with_code_reach_it_as_written(api, serve):
    agent = serve(lambda call: {"output": call["context"]["config"]["prompts"]["system"]})
    version = {"config": {"prompts": {"system": "{{ name }}"}}}
    api.add_eval(agent.url, [{"input": "x", "expected": "{{ input }}"}], version=version)
    assert api.run(override={"prompts": {"system": "{{ input }}"}})["summary"]["items_passed"] == 1


def test_a_tools_url_is_filled_from_its_arguments(api, serve):
    def look_up_twice(call):
        if call["messages"][-1]["role"] == "tool":
            return chat_reply("Done.")
        return chat_reply(None, [tool_call("lookup", '{"order": "7/8"}', "a"), tool_call("lookup", "{}", "b")])

    model, tool = serve(look_up_twice), serve(lambda _: "found")
    lookup = {"name": "lookup", "url": tool.url + "/{{ arguments.order }}", "headers": {"X-O": "{{ arguments.order }}"}}
    add_prompt_agent(api, model, "Be brief.", tools=[lookup])
    add_test(api, says("Done"), type="live")

    run_tests(api)

    assert (tool.urls, tool.headers[0]["X-O"]) == ([f"{tool.url}/7%2F8"], "7/8")
    assert "not run" in model.calls[-1]["messages"][-1]["content"]


def test_a_conversation_tests_checks_read_what_is_said(api, serve):
    def names_the_order(call):
        [name] = call["response_format"]["json_schema"]["schema"]["required"]
        return verdicts(**{name: "It names A-7." in call["messages"][0]["content"]})

    api.add_model(serve(names_the_order).url)
    api.add_agent(serve(echo).url)
    judged = {"op": "ai_judge", "model": "judge", "rubric": "It names {{ says.1 }}."}
    test = add_test(api, {"op": "reply_omits", "value": "{{ says.1 }}"}, judged, says=["{{ name }}", "A-7"])

    [run] = api.runs(run_tests(api))

    assert [score["passed"] for score in run["scores"].values()] == [False, True]
    assert field_of(api.refused(422, "PATCH", f"/agents/agent/tests/{test}", {"says": ["Hi"]})) == "checks.0.value"
    for value in (RIVAL, "{{ says.1 }}"):
        new = {"name": "new", "type": "simulated", "says": ["Hi"], "checks": [says(value)]}
        assert field_of(api.refused(422, "POST", "/agents/agent/tests", new)) == "checks.0.value"


def test_a_rubric_is_filled_for_the_judge_for_whoever_marks_it_and_in_a_trial(api, serve):
    model = serve(lambda call: verdicts(good="Acme" not in call["messages"][0]["content"]))
    api.add_model(model.url)
    items = [{"input": "x", "metadata": each} for each in ({"rival": "Acme"}, {"rival": "Bolt"}, {"rival": "Cog"})]
    api.add_eval(serve(echo).url, items, [judge(f"It omits {RIVAL}.")], mapping={"input": {"q": "{{ item.input }}"}})
    experiment = api.run()
    assert [run["outcome"] for run in api.runs(experiment)] == ["failed", "passed", "passed"]

    mark_all(api, experiment, lambda _: True)
    [tried] = try_config(api, config=config(f"Of {{{{ item.input }}}}, it never says {RIVAL}."))["criteria"]

    marks = api.every("/marks", evaluator="tone")
    assert sorted(each["rubric"] for each in marks) == ["It omits Acme.", "It omits Bolt.", "It omits Cog."]
    assert (tried["after"]["agreed"], tried["after"]["marks"], tried["no_score"]) == (2, 3, 0)
    assert sum("Of x, it never says Bolt." in call["messages"][0]["content"] for call in model.calls) == 1


def test_no_judge_is_paid_for_a_rubric_that_the_item_cannot_fill(api, serve):
    model = serve(lambda _: verdicts(good=True))
    api.add_model(model.url)
    api.add_eval(serve(echo).url, [{"input": "x"}], [judge(f"It omits {RIVAL}.")])
    [run] = api.runs(api.run())
    assert (run["scores"]["good"]["passed"], model.calls) == (None, [])


def test_another_spelling_of_the_same_braces_makes_no_new_version(api):
    spellings = ("Dear {{ '{{' }} input }}", 'Dear {{"{{ input }}"}}', "Dear {{ input }}")
    api.post("/agents", name="agent")
    api.post("/evaluators", **omits(spellings[0]))

    assert [api.add_version(NOWHERE, target={"template": each})["version"] for each in spellings] == [1, 1, 2]
    assert [api.patch("/evaluators/rules", config=omits(each)["config"])["version"] for each in spellings] == [1, 1, 2]
