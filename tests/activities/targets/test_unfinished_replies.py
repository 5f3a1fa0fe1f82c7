"""A reply that comes as a success and holds no whole answer is an error that names its cause."""

import json

import pytest
from aiohttp import web

from activities.targets.replies import read_reply
from tests.support.conversations import add_test, run_tests, tool_call
from tests.support.judges import judge
from tests.support.production import invoke
from tests.support.prompt_agents import NO_APOLOGY, add_prompt_agent, add_prompt_eval
from tests.support.stand_ins import chat_reply, echo, verdicts

CHAT = "choices.0.message.content"


def ending(reason, reply=None, error=None, **message):
    reply = reply or chat_reply("")
    reply["choices"][0] |= {"finish_reason": reason} | ({"error": error} if error else {})
    reply["choices"][0]["message"] |= message
    return reply


def read(reply, path):
    return read_reply(json.dumps(reply).encode(), None, None if path is None else path.split(".") if path else [])


@pytest.mark.parametrize(
    ("reply", "path", "code", "cause"),
    [
        ({"output": "", "error": "overloaded"}, None, "error_reply", "overloaded"),
        ({"output": None, "error": {"message": "overloaded"}}, None, "error_reply", "overloaded"),
        ({"error": "overloaded"}, None, "error_reply", "overloaded"),
        ({"output": "Half a", "finish_reason": "length"}, None, "cut_off", "length"),
        ({"data": {"ask": None}, "errors": [{"message": "denied"}]}, "data.ask", "error_reply", "denied"),
        ({"result": {"text": " ", "error": "denied"}}, "result.text", "error_reply", "denied"),
        ({"error": "overloaded", "status": 500, "answer": ""}, "", "error_reply", "overloaded"),
        (ending("length", content="Half a"), CHAT, "cut_off", "length"),
        (ending("length", content="Half a"), "", "cut_off", "length"),
        (ending("content_filter"), CHAT, "filtered", "content_filter"),
        (ending("stop", content=None, refusal="I won't."), CHAT, "refused", "I won't."),
        ({"content": [{"text": "Ha"}], "stop_reason": "max_tokens"}, "content.0.text", "cut_off", "max_tokens"),
        ({"promptFeedback": {"blockReason": "OTHER"}}, "candidates.0.content.parts.0.text", "filtered", "OTHER"),
        ({"text": "Ha", "incomplete_details": {"reason": "max_output_tokens"}}, "text", "cut_off", "max_output"),
    ],
)
def test_an_endpoints_reply_says_that_it_is_no_answer(reply, path, code, cause):
    answer = read(reply, path)
    assert (answer.failure.code, answer.failure.fault, answer.output) == (code, "agent", None)
    assert cause in answer.failure.message


@pytest.mark.parametrize(
    ("reply", "path", "output"),
    [
        ({"output": "", "error": None}, None, ""),
        ({"output": "", "error": False, "errors": []}, None, ""),
        ({"output": 0, "error": "The cache is down."}, None, 0),
        ({"output": False, "error": "The cache is down."}, None, False),
        ({"output": {"error": "No such order."}}, None, {"error": "No such order."}),
        ({"output": {"finish_reason": "length"}}, None, {"finish_reason": "length"}),
        ({"valid": False, "errors": ["Too long."]}, "", {"valid": False, "errors": ["Too long."]}),
        (ending("stop", content="Hello.", refusal=None), CHAT, "Hello."),
    ],
)
def test_an_answer_stays_an_answer(reply, path, output):
    answer = read(reply, path)
    assert (answer.failure, answer.output) == (None, output)


def test_an_error_with_status_200_is_an_error_that_keeps_its_cost_and_hides_the_key(api, serve):
    agent = serve(lambda _: {"output": "", "error": "Bad key sk-agent-123", "usage": [{"cost": 2}]})
    api.add_eval(agent.url, [{"input": 1}], [NO_APOLOGY], version={"target": {"headers": {"X-Key": "sk-agent-123"}}})

    [run] = api.runs(api.run())

    assert (run["outcome"], run["error"]["code"], run["cost"]) == ("error", "error_reply", 2)
    assert run["error"]["message"] == 'The reply carries an error and no answer: "Bad key [hidden]"'


def test_a_prompt_agents_unfinished_reply_is_an_error(api, serve):
    policy = {"error": {"type": "invalid_request_error", "code": "content_policy_violation", "message": "Unsafe."}}
    replies = {
        "length": (ending("length", content="Half a"), "cut_off", "agent"),
        '"length"': (ending("length", chat_reply(None, [tool_call("pay", '{"amount": 1')])), "cut_off", "agent"),
        "content_filter": (ending("content_filter"), "filtered", "agent"),
        "I won't": (ending("stop", content=None, refusal="I won't."), "refused", "agent"),
        "overloaded": (ending("stop", error={"message": "overloaded"}), "model_failed", "platform"),
        "abort": (ending("abort", content="Half a"), "model_failed", "platform"),
        "Unsafe": (web.json_response(policy, status=400), "filtered", "agent"),
    }
    add_prompt_eval(api, serve(lambda call: replies[call["messages"][-1]["content"]][0]), replies)

    runs = api.runs(api.run())

    errors = {run["input"]: (run["error"]["code"], run["error"]["fault"]) for run in runs}
    assert errors == {cause: (code, fault) for cause, (_, code, fault) in replies.items()}
    assert all(run["input"] in run["error"]["message"] and not run["tool_calls"] for run in runs)
    assert [run["cost"] for run in runs[:-1]] == [pytest.approx(0.0002)] * 6


def test_it_is_an_error_in_a_test_and_in_production_too(api, serve):
    add_prompt_agent(api, serve(lambda _: ending("length", content="Half a")))
    add_test(api, {"op": "reply_omits", "value": "sorry"})

    [tested] = api.runs(run_tests(api))

    assert [run["error"]["code"] for run in (tested, invoke(api, "Hello"))] == ["cut_off", "cut_off"]


def test_a_judge_that_was_cut_off_gives_no_score_and_is_paid_for(api, serve):
    api.add_model(serve(lambda _: ending("length", verdicts(good=True))).url)
    api.add_eval(serve(echo).url, [{"input": 1}], [judge()])

    experiment = api.run()

    [run] = api.runs(experiment)
    assert (run["scores"]["good"]["passed"], run["judge_tokens"]) == (None, 110)
    assert run["scores"]["good"]["reason"] == 'The reply of the model judge was cut off (finish_reason: "length").'
    assert experiment["summary"]["faults"]["judge"] == 1
