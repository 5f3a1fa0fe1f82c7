"""Tests and evals whose user is played by a model."""

import json

import pytest

from tests.support.conversations import (
    add_test,
    brief_of,
    customer,
    heard,
    run_tests,
    says,
    tool_agent,
    turns_of,
    user_turn,
)
from tests.support.data import public_json
from tests.support.stand_ins import chat_reply, model_error, verdicts

GOAL = "Get the money back for a zither."
USER = {"model": "user", "goal": GOAL, "persona": "Terse.", "knows": {"order": 1042}}
SCRIPT = [{"name": "refund", "result": "ledger entry 77"}]
REFUNDED = {"op": "tool_called", "tool": "refund"}
CALLS = {"name": "calls", "kind": "trajectory", "config": {}}
FAIR = {"kept_to_facts": True, "kept_to_goal": True, "left_in_time": True}


def asks_then_refunds(call, tools):
    if not (number := "".join(filter(str.isdigit, call["input"]))):
        return "Which order?"
    tools("refund", order=int(number))
    return {"output": "Refunded.", "usage": [{"model": "m", "input_tokens": 5, "output_tokens": 1, "cost": 0.001}]}


def add_user(api, serve, behave=customer, **prices):
    model = serve(behave)
    api.add_model(model.url, "user", **prices)
    return model


def add_scenarios(api, agent, orders, evaluators=(CALLS,), **settings):
    items = [
        {
            "input": {"goal": GOAL, "knows": {"order": order}},
            "expected": [{"name": "refund", "arguments": {"order": order}}],
            "tools": SCRIPT,
        }
        for order in orders
    ]
    version = {"tools": [{"name": "refund"}], "config": {"params": {"off_by": 0}}}
    api.add_eval(agent.url, items, evaluators, version, **{"user": {"model": "user"}} | settings)


def test_a_model_answers_the_agents_question_and_neither_sees_the_others_side(api, serve):
    agent, model = tool_agent(serve, asks_then_refunds), add_user(api, serve, input_price=1, output_price=10)
    api.add_agent(agent.url)
    test = add_test(api, REFUNDED, {"op": "reply_omits", "value": "marmalade"}, user=USER, tools=SCRIPT)

    experiment = run_tests(api)

    [run], summary = api.runs(experiment), experiment["summary"]
    assert [step.get("content") or step["name"] for step in run["transcript"]] == [
        *("I want a refund.", "Which order?", "It is 1042.", "refund", "Refunded."),
    ]
    assert (run["outcome"], run["simulation"]) == (
        "passed",
        {"turns": 2, "ended": "done", "unsent": "Bye.", "audit": {}},
    )
    assert not any(word in json.dumps(agent.calls) for word in ("zither", "Terse", "Bye"))
    assert not any(word in json.dumps(model.calls) for word in ("ledger", "marmalade", "tool_called"))
    assert brief_of(model.calls[0]) == {name: USER[name] for name in ("goal", "persona", "knows")}
    assert model.calls[0]["response_format"]["json_schema"]["schema"]["required"] == ["message", "done"]
    assert (run["user_tokens"], summary["user_tokens"], summary["judge_tokens"]) == (330, 330, 0)
    assert (summary["user_cost"], summary["input_tokens"]) == (pytest.approx(0.0006), None)
    assert api.get(f"/agents/agent/tests/{test}")["user"] == USER | {
        "max_turns": 10,
        "must_finish": False,
        "audit": False,
    }


def test_running_out_of_turns_is_shown_and_fails_only_where_the_user_must_finish(api, serve):
    agent = serve(lambda _: {"output": "Which order?"})
    api.add_agent(agent.url)
    add_user(api, serve)
    for name, more in {"may": {}, "must": {"must_finish": True}}.items():
        add_test(api, says("order"), name=name, user=USER | {"max_turns": 3} | more)

    experiment = run_tests(api)

    may, must = api.runs(experiment)
    assert (len(agent.calls), experiment["summary"]["out_of_turns"]) == (6, 2)
    assert (may["outcome"], may["simulation"]["ended"], may["simulation"]["turns"]) == ("passed", "out_of_turns", 3)
    assert (must["error"]["code"], must["error"]["fault"]) == ("out_of_turns", "agent")
    tests = api.get(f"/agents/agent/test-runs/{experiment['id']}")["tests"]
    assert [(each["result"], each["runs"][0]["out_of_turns"]) for each in tests] == [("passed", True), ("failed", True)]


def test_a_user_that_breaks_or_cheats_is_missing_evidence(api, serve):
    replies = {
        "leaves at once": lambda _: user_turn("Never mind.", True),
        "rambles": lambda call: chat_reply("Hello there!") if heard(call) else customer(call),
        "is refused": lambda _: model_error(400, "No."),
        "invents": customer,
        "has a mute audit": customer,
        "is fair": customer,
    }

    def audit(call):
        goal = json.loads(call["messages"][1]["content"])["part"]["goal"]
        return chat_reply("Fine.") if "mute" in goal else verdicts(**FAIR | {"kept_to_facts": goal != "invents"})

    api.add_agent(tool_agent(serve, asks_then_refunds).url)
    add_user(api, serve, lambda call: replies[brief_of(call)["goal"]](call))
    api.add_model((auditor := serve(audit)).url, "auditor")
    for goal in replies:
        add_test(api, says("never said"), name=goal, user=USER | {"goal": goal, "audit": "auditor"}, tools=SCRIPT)

    experiment = run_tests(api)

    runs, report = api.runs(experiment), api.get(f"/agents/agent/test-runs/{experiment['id']}")
    assert [run["error"] and (run["error"]["code"], run["error"]["fault"]) for run in runs] == [
        *[("user_broke", "platform")] * 3,
        ("user_rejected", "platform"),
        ("user_broke", "platform"),
        None,
    ]
    assert [test["result"] for test in report["tests"]] == [*["unfinished"] * 5, "failed"]
    assert {name: each["passed"] for name, each in runs[-1]["simulation"]["audit"].items()} == FAIR
    assert (len(auditor.calls), "ledger" in json.dumps(auditor.calls), runs[-1]["user_tokens"]) == (3, False, 440)


def test_a_user_must_be_one_that_can_be_played(api, serve):
    api.add_agent("http://127.0.0.1:9")
    add_user(api, serve)
    wrong = {
        "user": [{"says": ["Hi"]}, {"type": "live"}],
        "user.model": [{"user": USER | {"model": "nobody"}}],
        "user.audit": [{"user": USER | {"audit": "nobody"}}],
        "user.goal": [{"user": USER | {"goal": " "}}, {"user": {"model": "user"}}],
        "user.max_turns": [{"user": USER | {"max_turns": 0}}],
        "checks.0.value": [{"checks": [says("{{ says.0 }}")]}],
    }
    for field, changes in wrong.items():
        for change in changes:
            test = {"name": "t", "type": "simulated", "user": USER} | change
            assert api.refused(422, "POST", "/agents/agent/tests", test)["errors"][0]["field"] == field

    test = add_test(api, user=USER)
    assert "simulated user" in api.get("/models/user/dependents")["in_use_by"][0]["message"]
    assert api.patch(f"/agents/agent/tests/{test}", user=None, says=["Hi"])["user"] is None
    assert api.get("/models/user/dependents")["in_use_by"] == []


def test_a_datasets_scenarios_give_a_paired_verdict_and_a_judge_reads_all_of_each(api, serve):
    def refunds(call, tools):
        off_by = call["context"]["config"]["params"]["off_by"]
        return asks_then_refunds(call, lambda name, order: tools(name, order=order + off_by))

    judge = serve(lambda _: verdicts(polite=True))
    api.add_model(judge.url)
    add_user(api, serve)
    polite = {"model": "judge", "criteria": [{"name": "polite", "rubric": "It is polite."}]}
    evaluators = [CALLS, {"name": "polite", "kind": "ai_judge", "config": polite}]
    add_scenarios(api, tool_agent(serve, refunds), range(8), evaluators, repeats=2, require={"no_regression": True})

    good, bad = api.run(), api.run(override={"params": {"off_by": 1}})

    assert (good["summary"]["pass_k"], good["summary"]["user_tokens"]) == ({"1": 1, "2": 1}, 16 * 330)
    assert (bad["verdict"], bad["gate"]["result"]) == ("worse", "failed")
    shown = json.loads(judge.calls[0]["messages"][1]["content"])
    assert (shown["input"]["goal"], len(shown["output"]["conversation"])) == (GOAL, 5)

    api.patch("/evals/answers", user={"model": "user", "max_turns": 20})
    kinder = api.run(override={"params": {"off_by": 1}}, repeats=1)
    assert (kinder["gate"]["result"], kinder["verdict"] == "worse") == ("inconclusive", False)


def test_items_that_are_no_scenarios_and_real_tools_are_refused(api, serve):
    add_user(api, serve)
    api.add_eval("http://127.0.0.1:9", [{"input": "A goal."}, {"input": {"gaol": "A typo."}}], user={"model": "user"})

    problem = api.refused(422, "POST", "/evals/answers/experiments", {})

    assert "Item 2: It is no scenario for the simulated user. input.gaol" in problem["detail"]
    assert api.get("/evals/answers/fit")["misfits"] == 1
    assert api.refused(422, "PATCH", "/evals/answers", {"live_tools": True})["errors"][0]["field"] == "live_tools"
    assert api.get("/models/user/dependents")["in_use_by"][0]["kind"] == "eval"


@pytest.mark.parametrize(
    ("prices", "reason", "played"), [({"input_price": 1000, "output_price": 0}, "max_cost", 2), ({}, "cost_unknown", 1)]
)
def test_the_users_cost_counts_towards_the_limit(api, serve, prices, reason, played):
    add_user(api, serve, **prices)
    free = {"name": "free", "kind": "code", "config": {"url": serve(lambda _: {"passed": True}).url}}
    add_scenarios(api, serve(lambda _: {"output": "No.", "usage": [{"model": "m", "cost": 0}]}), range(6), [free])

    experiment = api.run(max_cost=0.3, concurrency=1, pack_size=6)

    summary = experiment["summary"]
    assert (experiment["stop_reason"], summary["user_tokens"], summary["cost"]) == (reason, played * 220, 0)
    assert experiment["spent"]["cost"] == summary["user_cost"] == (pytest.approx(0.4) if prices else None)
    assert summary["outcomes"]["passed"] == played
    assert ("simulated user for $0.4000" in json.dumps(api.get(f"/experiments/{experiment['id']}/report"))) == bool(
        prices
    )


def test_a_retry_plays_again_what_the_user_spoiled_and_the_estimate_counts_the_user(api, serve):
    model = add_user(api, serve, lambda _: chat_reply("Hm."), input_price=1, output_price=0)
    add_scenarios(api, tool_agent(serve, asks_then_refunds), [7], require={"items_passed": 1})
    spoiled = api.run()
    model.behave = customer

    retried = api.wait(api.post(f"/experiments/{spoiled['id']}/retry")["id"])

    assert (spoiled["gate"]["result"], retried["gate"]["result"]) == ("inconclusive", "passed")
    assert api.post("/evals/answers/estimate", repeats=10)["user_cost"] == pytest.approx(0.003)


def test_a_variant_gains_nothing_by_breaking_the_user_where_it_would_fail(api, serve):
    def breaks_or_fails_odd_orders(call, tools):
        if call["input"].rstrip(".").endswith(("1", "3")):
            return "Poison." if call["context"]["config"]["params"]["off_by"] else "Refunded."
        return asks_then_refunds(call, tools)

    add_user(api, serve, lambda call: chat_reply("Hm.") if "Poison." in json.dumps(call) else customer(call))
    add_scenarios(api, tool_agent(serve, breaks_or_fails_odd_orders), range(1, 5))

    started = api.post("/evals/answers/sweeps", grid={"params.off_by": [1, 0]})
    honest, cheat = api.get(f"/sweeps/{started['id']}", wait=600)["variants"]

    assert (honest["standing"], honest["value"]) == ("best", 0.5)
    assert (cheat["standing"], cheat["value"], cheat["missing"]) == ("worse, or too many errors", 1, 2)


def test_a_frozen_test_says_the_same_without_the_model(api, serve):
    agent, model = tool_agent(serve, asks_then_refunds), add_user(api, serve)
    api.add_agent(agent.url)
    add_test(api, REFUNDED, user=USER, tools=SCRIPT, held_out=True)
    [run] = api.runs(run_tests(api))
    path, asked = f"/runs/{run['id']}/freeze", len(model.calls)

    assert (api.post(path, save=False)["id"], len(api.every("/agents/agent/tests"))) == (None, 1)
    frozen = api.post(path)

    [again] = api.runs(run_tests(api, tests=[frozen["id"]]))
    assert (again["transcript"], again["outcome"], len(model.calls)) == (run["transcript"], "passed", asked)
    assert (frozen["test"]["name"], frozen["test"]["held_out"]) == ("I want a refund.", True)
    api.refused(409, "POST", f"/runs/{again['id']}/freeze", {})
    builder = api.as_role("builder")
    builder.refused(403, "POST", path, {})
    assert "zither" not in json.dumps([builder.get(f"/runs/{run['id']}"), builder.every("/agents/agent/tests")])


def test_a_frozen_scenario_keeps_its_real_answers_and_the_evaluators_that_need_no_model(api, serve):
    def looks_up_first(call, tools):
        tools("look_up", what="policy")
        return asks_then_refunds(call, tools)

    agent = tool_agent(serve, looks_up_first)
    add_user(api, serve)
    api.add_model(serve(lambda _: verdicts(no_refusal=True)).url)
    judged = {"name": "tries", "kind": "ai_judge", "config": {"model": "judge", "criteria": [{"name": "no_refusal"}]}}
    add_scenarios(api, agent, [7], [CALLS | {"config": {"match": "subset"}}, judged])
    version = api.add_version(agent.url, tools=[{"name": "look_up", "read_only": True}])["version"]
    [run] = api.runs(api.run(version=version))

    frozen = api.post(f"/runs/{run['id']}/freeze", name="kept")

    [again] = api.runs(run_tests(api, version=version))
    assert (frozen["left_out"], again["outcome"], len(agent.ran)) == (["tries"], "passed", 2)
    assert [call["result"] for call in again["tool_calls"]] == [call["result"] for call in run["tool_calls"]]


def calls_in(messages):
    """Each tool call of a recording, with its answer."""
    pairs = zip(messages, [*messages[1:], None], strict=True)
    return [
        (made["function"]["name"], json.loads(made["function"]["arguments"]), answer["content"])
        for message, answer in pairs
        for made in message.get("tool_calls") or ()
    ]


def reply_in(turn):
    return turn[-1]["content"] if turn[-1]["role"] == "assistant" else ""


def test_the_airline_recordings_are_reproduced_and_trajectories_agree_with_a_plain_comparison(api, serve):
    recordings = public_json("tau-bench/gpt-4o-airline.json")
    said = [[each["content"] for each in one["traj"] if each["role"] == "user"] for one in recordings]
    turns = [[turn for turn in turns_of(one["traj"]) if turn] for one in recordings]

    def plays_the_user(call):
        number, turn = brief_of(call)["knows"], len(heard(call))
        return user_turn([*said[number], ""][turn], done=turn == len(turns[number]))

    def plays_the_agent(call, tools):
        turn = turns[call["context"]["eval"]["recorded_holds"][0]["recording"]][len(call["messages"]) // 2]
        for name, arguments, _ in calls_in(turn):
            tools(name, **arguments)
        return reply_in(turn)

    items = [
        {
            "input": {"goal": one["info"]["task"]["instruction"], "knows": number},
            "expected": one["info"]["task"]["actions"],
            "tools": [{"name": name, "when": sent, "result": got} for name, sent, got in calls_in(one["traj"])],
            "recorded_holds": [{"recording": number}],
        }
        for number, one in enumerate(recordings)
    ]
    add_user(api, serve, plays_the_user)
    evaluators = [CALLS | {"name": match, "config": {"match": match}} for match in ("in_order", "any_order", "subset")]
    tools = [{"name": each["function"]["name"]} for each in public_json("tau-bench/airline-tools.json")]
    user = {"model": "user", "max_turns": 30}
    api.add_eval(tool_agent(serve, plays_the_agent).url, items, evaluators, {"tools": tools}, user=user)

    runs = api.runs(api.run(concurrency=32))

    for run, one, its_said, its_turns in zip(runs, recordings, said, turns, strict=True):
        steps = [
            step.get("content", (step.get("name"), step.get("arguments"), step.get("result")))
            for step in run["transcript"]
        ]
        recorded = [[asked, *calls_in(turn), reply_in(turn)] for asked, turn in zip(its_said, its_turns, strict=False)]
        assert steps == [step for turn in recorded for step in turn]
        assert run["simulation"]["unsent"] == "".join(its_said[len(its_turns) :])
        made = [json.dumps(call[:2], sort_keys=True) for call in calls_in(one["traj"])]
        wanted = [json.dumps((each["name"], each["kwargs"]), sort_keys=True) for each in one["info"]["task"]["actions"]]
        assert {name: score["passed"] for name, score in run["scores"].items()} == {
            "in_order": made == wanted,
            "any_order": sorted(made) == sorted(wanted),
            "subset": all(wanted.count(call) <= made.count(call) for call in wanted),
        }
    assert (len(runs), sum(len(run["tool_calls"]) for run in runs)) == (200, 1164)
    assert {run["scores"][match]["passed"] for run in runs for match in ("in_order", "subset")} == {True, False}
