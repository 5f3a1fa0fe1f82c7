"""Code evaluators behind a URL."""

import asyncio
from types import SimpleNamespace

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from scoring.evaluators.base import scores_of
from scoring.evaluators.code import Code
from scoring.scores import outcome_of
from tests.support.api import EXACT, numbered
from tests.support.scoring import case
from tests.support.stand_ins import echo

SECRET = {"Authorization": "Bearer code-5ecret"}


def code(url, **config):
    return {"name": "mine", "kind": "code", "config": {"url": url, **config}}


def is_small(call):
    return {"scores": {"small": call["output"] < call["params"].get("below", 1)}}


def test_it_gets_the_whole_case_and_gives_named_scores(api, serve):
    near = {"passed": False, "value": 0.25, "reason": "Far off."}
    check = serve(lambda _: {"scores": {"short": True, "near": near, "cited": {"passed": None}}})
    item = {"input": "q", "expected": "a", "metadata": {"topic": "t"}}
    api.add_eval(serve(echo).url, [item], [code(check.url, params={"limit": 3})])

    experiment = api.run()

    [run] = api.runs(experiment)
    steps = dict.fromkeys(("tool_calls", "transcript", "trace"))
    assert check.calls == [item | steps | {"output": "q", "params": {"limit": 3}, "run_id": run["id"]}]
    rest = {"source": "evaluator", "evaluator": "mine", "broke": False, "label": None, "other_run": None}
    assert run["scores"]["near"] == near | rest
    assert {name: score["passed"] for name, score in run["scores"].items()} == {
        "short": True,
        "near": False,
        "cited": None,
    }
    assert (run["outcome"], experiment["summary"]["faults"]["judge"]) == ("failed", 0)
    assert experiment["summary"]["scores"]["short"]["passed"] == 1


def test_a_crash_a_time_out_or_a_bad_reply_is_no_score_with_its_cause(api, serve):
    replies = [
        (lambda: web.Response(status=500, text="KeyError: 'x'"), "answered 500: KeyError"),
        (lambda: asyncio.sleep(30), "within 6 seconds"),
        (lambda: web.Response(text="fine"), "not JSON"),
        (lambda: web.Response(text="1" * (11 * 2**20)), "larger than"),
        (lambda: web.Response(text='{"passed": NaN}'), "NaN"),
        (lambda: {"scores": {}}, "reply needs"),
        (lambda: {"passed": "yes"}, "the evaluator gave"),
        (lambda: {"scores": {"mine": [0.9]}}, "gave [0.9]"),
        (lambda: {"passed": True, "error": "half done"}, "half done"),
        (lambda: {"passed": True, "image": "old"}, "runs image"),
    ]
    check = serve(lambda call: replies[call["input"]][0]())
    api.add_eval(serve(echo).url, numbered(len(replies)), [EXACT, code(check.url, timeout=6, image="new")])

    runs = api.runs(api.run(pack_size=20))

    for run, (_, cause) in zip(runs, replies, strict=True):
        assert (run["outcome"], run["scores"]["mine"]["passed"]) == ("incomplete", None)
        assert cause in run["scores"]["mine"]["reason"]


def scores_in(reply, **config):
    calls = SimpleNamespace(call_code=lambda *_: asyncio.sleep(0, reply))
    return asyncio.run(scores_of(Code({"image": "x", **config}, "mine"), case("Hello"), calls))


def test_a_promised_score_that_is_left_out_is_no_pass():
    scores = scores_in({"scores": {"a": True}}, scores=["a", "b"])

    assert outcome_of(scores) == "incomplete"


KEYS = st.sampled_from(["scores", "passed", "value", "reason", "a", ""])
LEAVES = st.none() | st.just(False) | st.integers() | st.just(10**400) | st.floats(allow_nan=False) | st.text()


@given(st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner), max_leaves=6))
def test_no_reply_without_a_true_passes(reply):
    scores = scores_in(reply)

    assert scores
    assert not any(score.passed for score in scores)


def test_an_address_is_for_admins_and_its_headers_stay_secret(server, api, serve):
    check = serve(lambda _: {"passed": True, "reason": "Thanks for code-5ecret."})
    elsewhere = serve(lambda _: {"passed": True})
    member = api.as_role("member")
    member.refused(403, "POST", "/evaluators", code(check.url))
    api.add_eval(serve(echo).url, numbered(1), [code(check.url, headers=SECRET)])
    for config in ({"url": elsewhere.url}, {"url": check.url, "headers": {}}):
        member.refused(403, "PATCH", "/evaluators/mine", {"config": config})
    assert api.patch("/evaluators/mine", config={"url": check.url, "headers": SECRET | {"X": "y"}})["version"] == 1

    assert member.patch("/evaluators/mine", config={"url": check.url, "params": {"n": 1}})["version"] == 2
    experiment = member.run()
    api.patch("/evaluators/mine", config={"url": elsewhere.url})
    api.run()

    assert (check.headers[0]["Authorization"], "Authorization" in elsewhere.headers[0]) == ("Bearer code-5ecret", False)
    assert "5ecret" not in str([api.get("/evaluators"), experiment, api.runs(experiment)])
    for table in ("evaluators", "experiments", "endpoints", "runs"):
        assert server.sql(f"SELECT 1 FROM {table} t WHERE strpos(t::text, 'code-5ecret') > 0") == []


@pytest.mark.parametrize(
    ("config", "field"),
    [
        ({}, "config.url"),
        ({"url": "checks.py"}, "config.url"),
        ({"image": "x", "headers": SECRET}, "config.url"),
        ({"url": "http://127.0.0.1:9", "headers": ["x"]}, "config.headers"),
        ({"image": "x", "timeout": 0}, "config.timeout"),
        ({"image": "x", "scores": [3]}, "config.scores.0"),
    ],
)
def test_a_bad_config_names_its_field(api, config, field):
    refusal = api.refused(422, "POST", "/evaluators", {"name": "mine", "kind": "code", "config": config})

    assert refusal["detail"].startswith(field)


def test_retry_rescore_and_comparison_treat_it_like_the_others(api, serve):
    agent, check = serve(echo), serve(lambda call: web.Response(status=500) if call["input"] == 0 else is_small(call))
    api.add_eval(agent.url, numbered(3), [code(check.url, scores=["small"])])
    first = api.run()
    check.behave = is_small

    retried = api.wait(api.post(f"/experiments/{first['id']}/retry")["id"])
    assert (first["summary"]["scores"]["small"]["no_score"], retried["summary"]["items_passed"]) == (1, 1)
    assert (len(agent.calls), len(check.calls)) == (3, 4)

    api.patch("/evaluators/mine", config={"url": check.url, "params": {"below": 2}})
    later = api.run()
    assert api.get(f"/experiments/{later['id']}/compare")["changed_evaluators"] == ["mine"]
    rescored = api.wait(api.post(f"/experiments/{retried['id']}/rescore")["id"])
    compared = api.get(f"/experiments/{later['id']}/compare")
    assert (rescored["summary"]["items_passed"], len(agent.calls)) == (2, 6)
    assert (compared["changed_evaluators"], compared["fixed"], compared["broken"]) == ([], 0, 0)


def test_code_that_nothing_hosts_gives_no_score(api, serve):
    unhosted = {"name": "mine", "kind": "code", "config": {"image": "gone", "patience": 0.2}}
    api.add_eval(serve(echo).url, numbered(1), [unhosted])

    [run] = api.runs(api.run())

    assert run["outcome"] == "no_scores"
    assert "nothing hosts this version of the evaluator" in run["scores"]["mine"]["reason"]
