"""Verdicts on recorded answers: real models', and a few that can be checked by hand."""

from statistics import median

import pytest

from tests.support.comparisons import by_model, compare, run, set_up
from tests.support.data import public_json


def final_number(solution):
    return solution.rpartition("A: ")[2].strip().replace(",", "")


def gsm8k(api, serve, live):
    rows = public_json("gsm8k/example_model_solutions.jsonl")
    by_question = {row["question"]: row for row in rows}

    def recorded(call):
        model = call["context"]["config"]["models"]["main"]
        return {"output": final_number(by_question[call["input"]][model]["solution"]), "usage": [{"model": model}]}

    agent = serve(recorded)
    items = [{"input": row["question"], "expected": final_number(row["ground_truth"])} for row in rows]
    api.add_eval(agent.url, items, version={"image": "solver", "config": {"models": {"main": live}}})
    return agent


def test_eight_fixed_and_one_broken_of_twenty_is_better_and_goes_live(api, serve):
    set_up(api, serve, by_model(base=lambda n: n < 7, new=lambda n: 1 <= n < 15), items=20)
    baseline, tried = run(api), run(api, "new")

    result = compare(api, tried)

    assert (result["verdict"], result["fixed"], result["broken"], result["pairs"]) == ("better", 8, 1, 20)
    assert [round(bound, 3) for bound in result["interval"]] == [0.054, 0.582]
    assert [each["input"] for each in api.runs(tried, change="broken")] == [0]
    candidate = api.post(f"/experiments/{tried['id']}/candidate")
    assert (candidate["version"], candidate["status"], candidate["image"]) == (2, "candidate", "one")
    assert api.get("/agents/agent/live")["version"] == 1
    api.post("/agents/agent/versions/2/promote")
    assert run(api)["summary"]["items_passed"] == 14
    assert compare(api, tried)["baseline"]["id"] == baseline["id"]


def test_a_better_model_is_called_better_and_goes_live(api, serve):
    gsm8k(api, serve, "175b_finetuning")
    baseline, tried = run(api), run(api, "175b_verification")

    result = compare(api, tried)

    assert (result["verdict"], result["fixed"], result["broken"], result["pairs"]) == ("better", 360, 76, 1319)
    assert [round(bound, 3) for bound in result["interval"]] == [0.186, 0.244]
    assert (result["baseline"]["id"], result["baseline"]["image"], tried["warnings"]) == (baseline["id"], "solver", [])
    assert len(api.runs(tried, change="broken")) == 76
    candidate = api.post(f"/experiments/{tried['id']}/candidate")
    assert (candidate["version"], candidate["status"], candidate["image"]) == (2, "candidate", "solver")
    assert api.get("/agents/agent/live")["version"] == 1
    api.post("/agents/agent/versions/2/promote")
    assert api.get("/agents/agent/live")["config"]["models"] == {"main": "175b_verification"}
    assert run(api)["summary"]["items_passed"] == 742
    assert compare(api, tried)["baseline"]["id"] == baseline["id"]


def test_a_worse_model_is_called_worse_within_a_fifth_of_the_calls(api, serve):
    agent = gsm8k(api, serve, "175b_verification")
    run(api)
    calls = []

    for seed in range(9):
        agent.calls.clear()
        stopped = run(api, "175b_finetuning", stop_early=True, concurrency=8, seed=seed, pack_size=None)
        result = compare(api, stopped)
        assert (result["verdict"], result["test"], result["partial"]) == ("worse", "sequential", True)
        assert (stopped["stop_reason"], stopped["spent"]["agent_calls"]) == ("settled", len(agent.calls))
        calls.append(len(agent.calls))

    print("agent calls by seed:", calls)
    assert median(calls) <= 1319 / 5


def test_recorded_rewards_give_the_published_pass_k(api, serve):
    trials = public_json("tau-bench/gpt-4o-airline.json")
    rewards = {(trial["task_id"], trial["trial"] + 1): trial["reward"] for trial in trials}
    agent = serve(lambda call: {"output": rewards[call["input"], call["context"]["eval"]["repeat"]]})
    api.add_eval(agent.url, [{"input": task, "expected": 1} for task in range(50)], repeats=4)

    experiment = run(api)

    published = {"1": 0.420, "2": 0.273, "3": 0.220, "4": 0.200}
    assert experiment["summary"]["pass_k"] == pytest.approx(published, abs=0.0005)
    assert experiment["summary"]["flaky"] == len(api.runs(experiment, flaky=True, limit=7)) / 4 == 12 + 10 + 4
