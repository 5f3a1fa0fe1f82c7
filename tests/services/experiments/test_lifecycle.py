"""An experiment from start to summary."""

import pytest
from aiohttp import web

from tests.support.api import EXACT, numbered
from tests.support.data import public_json
from tests.support.stand_ins import after, echo


def test_every_outcome_is_counted(api, serve):
    replies = {
        "right": {"output": "yes"},
        "wrong": {"output": "no"},
        "unscored": {"output": "yes"},
        "asks": {"hold": {"key": "refund", "question": "May I?", "item": {"amount": 5}}},
    }
    agent = serve(lambda call: replies.get(call["input"]) or web.Response(status=500, text="boom"))
    items = [{"input": name, "expected": None if name == "unscored" else "yes"} for name in [*replies, "crashes"]]
    api.add_eval(agent.url, items)

    experiment = api.run()

    summary, runs = experiment["summary"], api.runs(experiment)
    assert (experiment["status"], experiment["partial"], experiment["dataset_version"]) == ("completed", False, 1)
    assert [run["outcome"] for run in runs] == ["passed", "failed", "no_scores", "asked", "error"]
    assert summary["outcomes"] == {
        "passed": 1,
        "failed": 1,
        "scored": 0,
        "no_scores": 1,
        "asked": 1,
        "error": 1,
        "incomplete": 0,
    }
    assert (summary["runs"], summary["items"], summary["items_passed"], summary["cost"]) == (5, 5, 1, None)
    assert [summary["scores"]["output"][count] for count in ("passed", "failed", "no_score")] == [1, 1, 3]
    assert all(word in runs[1]["scores"]["output"]["reason"] for word in ('"yes"', '"no"'))
    assert runs[3]["hold"]["question"] == "May I?"
    assert runs[4]["error"] == {
        "code": "http_error",
        "fault": "agent",
        "message": "The agent answered 500: boom",
        "traceback": None,
    }
    assert [run["input"] for run in api.runs(experiment, outcome="asked")] == ["asks"]


def test_the_agent_gets_the_contract_and_never_the_answer(api, serve):
    agent = serve(echo)
    holds = [{"key": "refund", "decision": "approve"}]
    item = {"input": {"q": 1}, "expected": "the secret answer", "recorded_holds": holds}
    api.add_eval(agent.url, [item], version={"config": {"prompts": {"system": "Be brief."}}}, repeats=2)

    experiment = api.run(concurrency=1)

    first, second = sorted(agent.calls, key=lambda call: call["context"]["eval"]["repeat"])
    context = first["context"]
    assert (first["capability"], first["input"], context["holds"]) == ("answer", {"q": 1}, [])
    assert context["config"] == {"models": {}, "prompts": {"system": "Be brief."}, "params": {}}
    assert context["eval"] == {
        "experiment_id": experiment["id"],
        "mode": "dataset",
        "repeat": 1,
        "recorded_holds": holds,
    }
    assert context["gateway"]["token"] != second["context"]["gateway"]["token"]
    assert len({headers["Idempotency-Key"] for headers in agent.headers}) == 2
    assert "secret answer" not in str(agent.calls)


def test_one_failed_repeat_fails_its_item(api, serve):
    def flaky_on_one(call):
        return {"output": -1} if (call["input"], call["context"]["eval"]["repeat"]) == (1, 2) else echo(call)

    api.add_eval(serve(flaky_on_one).url, numbered(2))

    experiment = api.run(repeats=3, pack_size=4)

    summary = experiment["summary"]
    assert (summary["runs"], summary["items_passed"], summary["flaky"]) == (6, 1, 1)
    assert summary["pass_k"] == pytest.approx({"1": 5 / 6, "2": 2 / 3, "3": 1 / 2})
    paged = api.runs(experiment, limit=2)
    assert [(run["input"], run["repeat"]) for run in paged] == [(0, 1), (0, 2), (0, 3), (1, 1), (1, 2), (1, 3)]
    assert [run["outcome"] for run in api.runs(experiment, item=2, limit=1)] == ["passed", "failed", "passed"]


def test_the_mapping_builds_the_input_and_picks_what_is_compared(api, serve):
    agent = serve(lambda call: {"output": {"fields": {"id": call["input"]["document"]}, "took": 3}})
    mapping = {
        "input": {"document": "{{ item.input.file }}", "note": "id {{ item.input.file }}"},
        "expected": "output.fields",
    }
    api.add_eval(agent.url, [{"input": {"file": 2**70}, "expected": {"id": 2**70}}], mapping=mapping)

    assert api.run()["summary"]["items_passed"] == 1
    assert agent.calls[0]["input"] == {"document": 2**70, "note": f"id {2**70}"}


def test_an_existing_endpoint_is_called_through_a_template(api, serve):
    agent = serve(lambda body: {"choices": [{"text": body["q"].upper()}]})
    target = {"template": {"q": "{{ input.question }}"}, "output_path": "choices.0.text", "headers": {"X-Key": "k-123"}}
    api.add_eval(agent.url, [{"input": {"question": "hi"}, "expected": "HI"}], version={"target": target})

    assert api.run()["summary"]["items_passed"] == 1
    assert (agent.calls, agent.headers[0]["X-Key"]) == ([{"q": "hi"}], "k-123")


def test_a_score_that_clashes_on_any_item_has_its_prefix_on_all(api, serve):
    rules = {
        "name": "rules",
        "kind": "assertion",
        "config": {"checks": [{"name": "a", "op": "exists", "path": "output"}]},
    }
    items = [{"input": {"a": 1}, "expected": {"a": 1}}, {"input": {"b": 1}, "expected": {"b": 1}}]
    api.add_eval(serve(echo).url, items, [EXACT, rules])

    experiment = api.run()

    assert [set(run["scores"]) for run in api.runs(experiment)] == [{"right.a", "rules.a"}, {"b", "rules.a"}]
    assert experiment["summary"]["scores"].keys() == {"right.a", "b", "rules.a"}


def test_cost_and_tokens_come_from_reported_usage(api, serve):
    def with_usage(call):
        model = "priced" if call["input"] < 2 else "never-heard-of"
        return {**echo(call), "usage": [{"model": model, "input_tokens": 1000, "output_tokens": 100}]}

    api.post("/models", name="priced", model="openai/anything", input_price=2, output_price=10)
    api.add_eval(serve(with_usage).url, numbered(2))
    known = api.run()["summary"]
    api.post("/datasets/cases/items", items=[{"input": 2}])
    unknown = api.run()["summary"]

    assert (known["cost"], known["cost_per_item"], known["tokens_per_item"]) == pytest.approx((0.006, 0.003, 1100))
    assert (unknown["cost"], unknown["known_cost"], unknown["runs_without_cost"]) == (None, pytest.approx(0.006), 1)


def test_an_experiment_keeps_what_it_started_with(api, serve):
    api.add_eval(serve(after(0.3)).url, numbered(4))
    started = api.start(concurrency=1)
    api.patch("/datasets/cases/items/4", expected="changed")
    api.post("/datasets/cases/items", items=[{"input": "new"}])
    api.patch("/evaluators/right", config={"fields": ["elsewhere"]})
    api.patch("/evals/answers", mapping={"input": "always this"}, repeats=2)

    experiment = api.wait(started)

    assert (experiment["summary"]["runs"], experiment["summary"]["items_passed"]) == (4, 4)
    assert experiment["evaluators"] == [{"name": "right", "kind": "reference", "version": 1}]
    assert len(api.get("/datasets/cases/items", version=1)["items"]) == 4
    assert api.get("/datasets/cases")["changed"] is True


def test_it_does_not_start_while_items_do_not_fit_or_there_are_none(api, serve):
    agent = serve(echo)
    capabilities = [{"name": "answer", "input_schema": {"type": "string"}}]
    api.add_eval(agent.url, [{"input": "fine"}, {"input": 5}], version={"capabilities": capabilities})

    problem = api.refused(422, "POST", "/evals/answers/experiments")
    fit = api.get("/evals/answers/fit")
    api.delete("/datasets/cases/items/1")
    api.delete("/datasets/cases/items/2")

    assert "1 of 2 items" in problem["detail"]
    assert problem["needs_fix"] == fit["needs_fix"]
    assert [(misfit["item_id"], "string" in misfit["problems"][0]) for misfit in fit["needs_fix"]] == [(2, True)]
    assert "no items" in api.refused(422, "POST", "/evals/answers/experiments")["detail"]
    assert (agent.calls, api.every("/experiments")) == ([], [])


def test_an_idempotency_key_starts_one_experiment(api, serve):
    api.add_eval(serve(echo).url, numbered(1))
    path, key = "/evals/answers/experiments", {"Idempotency-Key": "once"}

    ids = {api.ok("POST", path, {"repeats": 2}, headers=key)["id"] for _ in range(3)}

    assert ids == {experiment["id"] for experiment in api.every(path)}
    assert len(ids) == 1
    api.refused(409, "POST", path, {"repeats": 3}, headers=key)


def test_the_seed_fixes_the_order(api, serve):
    agent = serve(echo)
    api.add_eval(agent.url, numbered(12))

    for seed in (1, 1, 2):
        api.run(seed=seed, concurrency=1, pack_size=12)

    first, again, other = ([call["input"] for call in agent.calls[start : start + 12]] for start in (0, 12, 24))
    assert first == again != other


def test_answers_in_text_are_compared_as_numbers(api, serve):
    pairs = [("1,250", "1250"), ("18.0", "18"), ("-3", "-3"), ("3", "-3"), ("18 eggs", "18"), ("", "0")]
    items = [{"input": answer, "expected": right} for answer, right in pairs]
    api.add_eval(serve(echo).url, items, [EXACT | {"config": {"fields": "all", "mode": "number"}}])

    assert [run["outcome"] for run in api.runs(api.run())] == ["passed"] * 3 + ["failed"] * 3


@pytest.mark.parametrize(("model", "passed"), [("175b_verification", 742), ("175b_finetuning", 458)])
def test_gsm8k_gives_the_counts_that_openai_labelled(api, serve, model, passed):
    solutions = {row["question"]: row[model]["solution"] for row in public_json("gsm8k/example_model_solutions.jsonl")}
    agent = serve(lambda call: {"output": solutions[call["input"]].rpartition("A: ")[2]})
    items = [
        {"input": row["question"], "expected": row["answer"].rpartition("#### ")[2]}
        for row in public_json("gsm8k/test.jsonl")
    ]
    api.add_eval(
        agent.url, items, [{"name": "right", "kind": "reference", "config": {"fields": "all", "mode": "number"}}]
    )

    summary = api.run(concurrency=64)["summary"]

    assert (summary["items"], summary["items_passed"], len(agent.calls)) == (1319, passed, 1319)
