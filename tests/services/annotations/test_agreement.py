"""Marks, the sample to review, the figures, and trials of a changed rubric."""

import pytest
from aiohttp import web

from tests.support.api import EXACT
from tests.support.data import public_json
from tests.support.judges import (
    config,
    judged_eval,
    lenient_unless_strict,
    mark_all,
    material,
    run_judged_test,
    try_config,
)
from tests.support.stand_ins import chat_reply, verdicts


def figures(api, **subject):
    return api.get("/agreement", **(subject or {"evaluator": "tone"}))["criteria"]


def test_the_figures_before_and_after_a_change_of_rubric(api, serve):
    judged_eval(api, serve)
    mark_all(api, api.run(), lambda number: number < 5)

    [found] = figures(api)
    [tried] = try_config(api, config=config("Be strict."))["criteria"]

    # The person passes half, so chance agrees on half. The judge passes 0 to 7, and when strict 0 to 3.
    assert (found["agreed"], found["marks"], round(found["kappa"], 4)) == (7, 10, 0.4)
    assert len(api.every("/marks", evaluator="tone", right=False, limit=2)) == 3
    assert (tried["before"]["agreed"], tried["after"]["agreed"], round(tried["after"]["kappa"], 4)) == (7, 9, 0.8)


def test_llmbar_gives_the_published_agreement(api, serve):
    rows = public_json("llmbar/mt-bench-verdicts.jsonl")

    def replay(call):
        name = "ChatGPT" if "ChatGPT" in call["messages"][0]["content"] else "GPT-4"
        return verdicts(good=rows[material(call)["input"]]["judges"][name]["original"] == 1)

    judged_eval(api, serve, len(rows), replay)
    mark_all(api, api.run(), lambda index: rows[index]["label"] == 1)

    [found] = figures(api)
    [tried] = try_config(api, config=config("As ChatGPT would."))["criteria"]

    assert (found["agreed"], found["marks"], round(found["kappa"], 4)) == (159, 200, 0.5899)
    assert len(api.every("/marks", evaluator="tone", right=False, limit=7)) == 41
    assert (tried["before"]["agreed"], tried["after"]["agreed"], round(tried["after"]["kappa"], 4)) == (
        159,
        140,
        0.3974,
    )


def test_each_person_keeps_their_own_mark_and_one_can_settle_a_dispute(api, serve):
    judged_eval(api, serve, 1, repeats=2)
    experiment, member = api.run(), api.as_role("member")
    mark, repeat = ({"run": run["id"], "score": "good", "right": True} for run in api.runs(experiment))

    def counts():
        return [(each["marks"], each["false_passes"], each["disputed"]) for each in figures(api)]

    first = api.put("/marks", **mark)["mark"]
    changed = api.put("/marks", **repeat | {"right": False})["mark"]
    assert (changed["id"], changed["right"], counts()) == (first["id"], False, [(1, 1, 0)])
    assert changed["marked_at"] > first["marked_at"]

    theirs = member.put("/marks", **repeat)
    assert [(each["marked_by"], each["right"]) for each in theirs["marks"]] == [("admin", False), ("member", True)]
    assert counts() == [(0, 0, 1)]
    settled = api.put("/marks", **mark, settles=True)
    assert ([each["overruled"] for each in settled["marks"]], counts()) == ([True, False, False], [(1, 0, 0)])

    assert api.runs(experiment)[0]["outcome"] == "passed"
    for role in ("viewer", "builder"):
        api.as_role(role).refused(403, "PUT", "/marks", mark)
    for each in settled["marks"]:
        api.delete(f"/marks/{each['id']}")
    assert figures(api) == []


def test_only_a_judges_verdict_in_ones_own_environment_can_be_marked(server, api, serve):
    judged_eval(api, serve, 2, lambda call: verdicts(good=True) if material(call)["input"] else chat_reply("Hm."))
    api.post("/evaluators", **EXACT)
    unjudged, judged = (run["id"] for run in api.runs(api.run()))
    mark = {"run": judged, "score": "good", "right": True}
    stranger = server.new_environment()

    assert "no verdict" in api.refused(422, "PUT", "/marks", mark | {"run": unjudged})["detail"]
    assert "it gave: good" in api.refused(422, "PUT", "/marks", mark | {"score": "other"})["detail"]
    api.refused(422, "PUT", "/marks", mark | {"run": "7"})
    api.refused(422, "GET", "/agreement?evaluator=right")
    api.refused(422, "GET", "/agreement")
    stranger.refused(404, "PUT", "/marks", mark)
    stranger.refused(404, "DELETE", f"/marks/{api.put('/marks', **mark)['mark']['id']}")


def test_the_sample_is_seeded_unmarked_and_blind_to_the_verdict(api, serve):
    judged_eval(api, serve, 40, repeats=2)
    api.run(pack_size=80, seed=2)

    def sample(**query):
        return api.get("/agreement/sample", evaluator="tone", **query)["items"]

    first = sample(size=10)
    assert first == sample(size=10) != sample(size=10, seed=1)
    assert sorted(each["input"] for each in sample(size=100)) == list(range(40))
    # The judge passes one in five.
    assert 0.12 < sum(each["passed"] for seed in range(30) for each in sample(size=10, seed=seed)) / 300 < 0.28
    for index, each in enumerate(first[:3]):
        api.put("/marks", run=each["run"], score=each["score"], right=bool(index), sampled=bool(index))
    assert sample(size=7) == first[3:]
    [found] = figures(api)
    assert (found["agreed"], found["marks"], found["sampled"]["agreed"], found["sampled"]["marks"]) == (2, 3, 2, 2)


def test_each_version_has_its_own_figures_and_a_case_counts_once(api, serve):
    judged_eval(api, serve, repeats=2)
    first = api.run(pack_size=20)
    mark_all(api, first, lambda number: number < 5)
    api.patch("/evaluators/tone", config=config("Be strict."))
    assert api.get("/agreement/sample", evaluator="tone")["items"] == []
    mark_all(api, api.wait(api.post(f"/experiments/{first['id']}/rescore")["id"]), lambda number: number < 5)

    shown = ("version", "rubric", "marks", "agreed", "false_passes", "false_fails", "kappa")
    assert [tuple(each[name] for name in shown) for each in figures(api)] == [
        (2, "Be strict.", 10, 9, 0, 1, pytest.approx(0.8)),
        (1, "It is good.", 10, 7, 3, 0, pytest.approx(0.4)),
    ]
    assert sorted(each["input"] for each in api.every("/marks", evaluator="tone", version=1, right=False)) == [5, 6, 7]


def test_a_trial_calls_only_the_judge_and_saves_nothing(api, serve):
    agent, model = judged_eval(api, serve, mapping={"input": "{{ item.input }}"})
    experiment = api.run(pack_size=10)
    assert "Mark some" in api.refused(422, "POST", "/agreement/trials", {"evaluator": "tone"})["detail"]
    mark_all(api, experiment, lambda number: number < 5)

    trial = try_config(api, config=config("Be strict."))

    [tried] = trial["criteria"]
    assert (tried["before"]["agreed"], tried["after"]["agreed"], tried["fixed"], tried["broken"]) == (7, 9, 3, 1)
    assert [(each["input"], each["passed"], each["mark"]["right"]) for each in trial["disagreements"]] == [
        (4, False, False)
    ]
    assert (len(agent.calls), len(model.calls), trial["spent"]["cost"]) == (10, 20, pytest.approx(0.0011))
    assert sorted(map(str, map(material, model.calls[:10]))) == sorted(map(str, map(material, model.calls[10:])))
    assert api.get("/evaluators/tone")["version"] == 1
    assert [each["id"] for each in api.every("/experiments")] == [experiment["id"]]
    assert [each["name"] for each in api.every("/datasets")] == ["cases"]
    refusal = api.refused(422, "POST", "/agreement/trials", {"evaluator": "tone", "config": config("")})
    assert "config.criteria.0.rubric" in str(refusal)


def test_a_case_that_a_trial_could_not_judge_counts_for_neither_side(api, serve):
    _, model = judged_eval(api, serve, 4)
    mark_all(api, api.run(), lambda _: True)
    model.behave = lambda call: lenient_unless_strict(call) if material(call)["input"] else web.Response(status=401)

    [tried] = try_config(api)["criteria"]

    assert (tried["before"]["marks"], tried["after"]["marks"], tried["no_score"]) == (3, 3, 1)
    assert "failed" in tried["cause"]


def test_marks_on_a_test_are_sealed_from_a_builder_and_erased_with_it(server, api, serve):
    test, _ = run_judged_test(api, serve)
    [score] = api.get("/agreement/sample", agent="agent")["items"]
    mark = {"run": score["run"], "score": score["score"], "right": False}
    api.put("/marks", **mark)

    assert [(each["rubric"], each["false_passes"]) for each in figures(api, agent="agent")] == [
        ("A rubric to forget.", 1)
    ]
    builder = api.as_role("builder")
    for path in ("/marks", "/agreement", "/agreement/sample"):
        builder.refused(403, "GET", f"{path}?agent=agent")
    api.delete(f"/agents/agent/tests/{test['id']}")
    assert figures(api, agent="agent") == api.get("/agreement/sample", agent="agent")["items"] == []
    assert "to forget" not in str(server.sql("SELECT * FROM scores WHERE run_id = %s", score["run"]))
    api.refused(422, "PUT", "/marks", mark)


def test_a_name_that_is_pointed_at_another_model_gets_figures_of_its_own(api, serve):
    _, model = judged_eval(api, serve, 2)
    mark_all(api, api.run(), lambda _: True)
    api.put("/models/judge", model="openai/stand-in", api_base=model.url, api_key="a new key")
    assert api.get("/evaluators/tone")["version"] == 1

    api.put("/models/judge", model="openai/other", api_base=model.url)
    mark_all(api, api.run(), lambda _: False)

    assert [(each["version"], each["marks"], each["agreed"]) for each in figures(api)] == [(2, 2, 0), (1, 2, 2)]


def test_so_does_a_tests_judged_check(api, serve):
    _, first = run_judged_test(api, serve)
    api.put("/models/judge", model="openai/other", api_base=api.get("/models/judge")["api_base"])
    second = api.wait(api.post("/agents/agent/test-runs")["id"])

    for experiment, right in ((first, True), (second, False)):
        [run] = api.runs(experiment)
        api.put("/marks", run=run["id"], score=next(iter(run["scores"])), right=right)

    assert sorted((each["marks"], each["agreed"]) for each in figures(api, agent="agent")) == [(1, 0), (1, 1)]
