"""Which experiments are compared, which items count, and what is said of them."""

import asyncio
import csv
import io
import threading

import pytest
from aiohttp import web

from services.experiments.summaries import was_called
from tests.support.api import EXACT
from tests.support.comparisons import by_model, compare, derive, run, set_up
from tests.support.stand_ins import echo

MODELS = by_model(base=lambda n: n < 20, good=lambda n: n > 0, near=lambda n: n < 22)
LOOSE = {
    "name": "present",
    "kind": "assertion",
    "config": {"checks": [{"name": "there", "op": "exists", "path": "output"}]},
}


def test_a_missing_baseline_is_explained_until_there_is_one(api, serve):
    set_up(api, serve, MODELS)
    early = run(api, "good")
    assert "has no baseline" in api.refused(404, "GET", f"/experiments/{early['id']}/compare")["detail"]

    first, second = run(api), run(api)

    assert "is the first" in api.refused(404, "GET", f"/experiments/{first['id']}/compare")["detail"]
    assert compare(api, early)["baseline"]["id"] == compare(api, second)["baseline"]["id"] == first["id"]
    assert compare(api, run(api, "near"))["baseline"]["id"] == second["id"]


def test_a_baseline_that_ends_later_is_still_the_baseline(api, serve):
    free = threading.Event()

    async def base_waits(call):
        if call["context"]["config"]["models"]["main"] == "base":
            await asyncio.to_thread(free.wait, 60)
        return MODELS(call)

    set_up(api, serve, base_waits)
    free.set()
    older = run(api)
    free.clear()
    slow, tried = api.start(concurrency=1, pack_size=1000), run(api, "good")
    assert compare(api, tried)["baseline"]["id"] == older["id"]
    assert "until both have ended" in compare(api, tried, {"id": slow})["message"]

    free.set()
    api.wait(slow)

    assert compare(api, tried)["baseline"]["id"] == slow
    assert compare(api, tried)["verdict"] == "better"


def test_after_a_promotion_the_baseline_is_on_the_new_live_version(api, serve):
    agent = set_up(api, serve, MODELS)
    first = run(api)
    api.add_version(agent.url, image="two", config={"models": {"main": "good"}})
    candidate = run(api, version=2)
    api.post("/agents/agent/versions/2/promote")

    later = compare(api, run(api, "base"))

    assert (later["baseline"]["id"], later["baseline"]["image"], later["verdict"]) == (candidate["id"], "two", "worse")
    assert compare(api, candidate)["baseline"]["id"] == first["id"]


def test_an_undecided_verdict_says_how_many_more_items(api, serve):
    set_up(api, serve, MODELS)
    run(api)

    result = compare(api, run(api, "near"))

    assert (result["verdict"], result["fixed"], result["broken"], result["difference"]) == ("undecided", 2, 0, 0.05)
    assert f"About {result['items_needed']} more items" in result["message"]
    assert result["scores"]["output"]["interval"] == result["interval"]


def test_only_unchanged_items_pair_and_only_the_agents_errors_count(api, serve):
    def faulty(call):
        if call["context"]["config"]["models"]["main"] == "base":
            return echo(call)
        return {4: web.Response(status=500), 5: {"output": 5, "image": "other"}}.get(call["input"], echo(call))

    set_up(api, serve, faulty, items=10)
    run(api)
    api.patch("/datasets/cases/items/1", expected="edited")
    api.patch("/datasets/cases/items/2", metadata={"only": "a note"})
    api.delete("/datasets/cases/items/3")
    tried = run(api, "other")

    result = compare(api, tried)

    assert (result["pairs"], result["broken"]) == (7, 1)
    assert {cause: n for cause, n in result["left_out"].items() if n} == {
        "changed": 1,
        "baseline_only": 2,
        "platform": 1,
    }
    paired = api.every(f"/experiments/{tried['id']}/compare/items", limit=4)
    assert [item["change"] for item in paired] == [None, "same", "same", "broken", None, *["same"] * 4]
    assert [[each["input"] for each in item["baseline_runs"]] for item in paired[:3]] == [[], [1], [3]]


def test_changed_evaluators_leave_it_undecided_until_the_baseline_is_rescored(api, serve):
    agent = set_up(api, serve, MODELS)
    oldest, baseline = run(api), run(api)
    api.post("/evaluators", **LOOSE)
    api.patch("/evals/answers", evaluators=["right", "present"])
    tried = run(api, "good")
    before = compare(api, tried)
    assert (before["verdict"], before["changed_evaluators"]) == ("undecided", ["present"])
    assert baseline["id"] in api.refused(422, "POST", "/evals/answers/experiments", {"stop_early": True})["detail"]
    calls = len(agent.calls)

    rescored = derive(api, baseline, "rescore")
    derive(api, oldest, "rescore")

    after = compare(api, tried)
    assert (after["verdict"], after["baseline"]["id"], len(agent.calls)) == ("better", rescored["id"], calls)
    assert after["baseline"]["ran_at"] == before["baseline"]["ran_at"]
    assert (after["scores"]["output"]["verdict"], after["scores"]["there"]["verdict"]) == ("better", "undecided")


def test_a_changed_compared_part_counts_as_a_changed_evaluator(api, serve):
    set_up(api, serve, lambda call: {"output": {"a": call["input"], "b": -1}}, mapping={"expected": "output.b"})
    baseline = run(api)
    api.patch("/evals/answers", mapping={"expected": "output.a"})
    tried = run(api)
    api.patch("/evals/answers", mapping=None)
    assert (compare(api, tried)["verdict"], compare(api, tried)["fixed"]) == ("undecided", 40)

    derive(api, baseline, "rescore", like=tried["id"])

    assert (compare(api, tried)["changed_evaluators"], compare(api, tried)["fixed"]) == ([], 0)


def test_runs_are_found_by_score_change_and_flakiness(api, serve):
    def flaky(call):
        slips = call["input"] % 10 == 5 and call["context"]["eval"]["repeat"] == 2
        return {"output": "slip"} if slips else MODELS(call)

    set_up(api, serve, flaky, evaluators=[EXACT, LOOSE], repeats=2)
    run(api)
    tried = run(api, "good")

    def found(**query):
        return [(each["input"], each["repeat"]) for each in api.runs(tried, limit=1, **query)]

    assert found(score="output") == [(0, 1), (0, 2), (5, 2), (15, 2), (25, 2), (35, 2)]
    assert found(change="broken") == found(change="broken", score="output") == [(0, 1), (0, 2)]
    assert found(flaky=True, outcome="passed") == [(5, 1), (15, 1), (25, 1), (35, 1)]
    assert found(score="there") == found(score="there", change="fixed") == []
    assert len(found(change="fixed")) == 2 * compare(api, tried)["fixed"] == 36
    assert "output, there" in api.refused(422, "GET", f"/experiments/{tried['id']}/runs?score=x")["detail"]


def test_the_matrix_holds_the_newest_six(api, serve):
    set_up(api, serve, MODELS)
    ids = [run(api, model)["id"] for model in ("good", None, None, None, None, "near", "good")]

    matrix = api.get("/evals/answers/matrix")

    assert ([column["id"] for column in matrix["columns"]], matrix["dataset"]) == (ids[1:], "cases")
    differences = [column["scores"]["output"]["difference"] for column in matrix["columns"]]
    assert differences == pytest.approx([None, 0, 0, 0, 0.05, 0.475])


def test_rates_by_a_metadata_key(api, serve):
    topics = {1: {"topic": "a"}, 2: {"topic": "a", "n": 2}, 30: {"topic": "a"}, 31: {"topic": "b"}, 3: None}
    set_up(api, serve, MODELS, [{"input": n, "expected": n, "metadata": each} for n, each in topics.items()])
    path = f"/experiments/{run(api)['id']}/slices"

    slices = api.get(path, by="topic")["slices"]

    assert [(each["value"], each["items_passed"], each["items"]) for each in slices] == [
        ("a", 2, 3),
        ("b", 0, 1),
        (None, 1, 1),
    ]
    assert "n, topic" in api.refused(422, "GET", f"{path}?by=subject")["detail"]


@pytest.mark.parametrize(
    ("report", "uses"),
    [
        ({}, ["unknown", "unknown"]),
        ({"usage": [{"model": "gpt-4o-mini"}], "read": ["models.main"]}, ["unused", "unused"]),
        ({"usage": [{"model": "gpt-4o-2024-08-06"}]}, ["used", "unknown"]),
        ({"read": ["prompts.system"]}, ["unused", "used"]),
    ],
)
def test_an_override_that_may_have_changed_nothing_is_warned_of(api, serve, report, uses):
    set_up(api, serve, lambda call: echo(call) | report, items=2)

    tried = run(api, override={"models": {"main": "openai/gpt-4o"}, "prompts": {"system": "New."}})

    assert list(tried["summary"]["override_use"].values()) == uses
    assert len(tried["warnings"]) == 2 - uses.count("used")


def test_a_dated_model_is_not_another_date():
    assert not was_called(["gpt-4o-2024-08-06"], ["gpt-4o-2024-05-13"])
    assert was_called(["claude-3-5-haiku-latest"], ["claude-3-5-haiku-20241022"])


def test_a_candidate_needs_an_override_and_an_admin(api, serve):
    set_up(api, serve, MODELS, items=1)
    plain, tried = run(api), run(api, "good")

    api.refused(409, "POST", f"/experiments/{plain['id']}/candidate")
    api.as_role("member").refused(403, "POST", f"/experiments/{tried['id']}/candidate")
    assert [api.post(f"/experiments/{tried['id']}/candidate")["version"] for _ in range(2)] == [2, 2]


def test_exported_text_is_never_a_formula(api, serve):
    inputs = ["=1+1", " @SUM(A1)", "\t-2", -3, 'a;=b\n"é"', {"k": "\ud800"}]
    set_up(api, serve, echo, [{"input": value, "expected": value} for value in inputs])

    response = api.send("GET", f"/experiments/{run(api)['id']}/export")

    rows = list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"), newline="")))
    assert [row["output"] for row in rows] == ["'=1+1", "' @SUM(A1)", "'\t-2", "-3", 'a;=b\n"é"', '{"k": "\\ud800"}']
    assert {row["score: output"] for row in rows[:5]} == {"passed"}
