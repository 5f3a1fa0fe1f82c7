"""An experiment's failures: in groups, in a model's themes, searched, and run again."""

import json
import threading

import pytest
from aiohttp import web

from shipworthy.client import Client
from shipworthy.mcp.tools import Tools
from tests.support.api import numbered
from tests.support.judges import material
from tests.support.server import eventually
from tests.support.stand_ins import chat_reply, echo, gated, model_error

RETRIEVAL = {
    "name": "found",
    "kind": "retrieval",
    "config": {"retrieved": "output.ids", "relevant": "expected.ids", "k": [2]},
}


def mixed(call):
    """Of 40 items, crashes on 0 to 9 and is wrong on 10 to 12."""
    number = call["input"]
    if number < 10:
        return web.Response(status=400, text=f"No order {number}")
    return {"output": f"zebra {number}" if number < 13 else number}


@pytest.fixture
def agent(api, serve):
    stand_in = serve(mixed)
    api.add_eval(
        stand_in.url, [item | {"metadata": {"language": "tr" if item["input"] < 8 else "en"}} for item in numbered(40)]
    )
    return stand_in


def inputs(api, experiment, **query):
    return [run["input"] for run in api.runs(experiment, **query)]


def test_groups_and_searches_lead_to_their_runs(api, agent, monkeypatch):
    experiment = api.run(pack_size=1000, repeats=2)

    found = api.get(f"/experiments/{experiment['id']}/failures")

    crashed, wrong = found["groups"]
    assert (found["runs"], found["finished"]) == (26, 80)
    assert (crashed["kind"], crashed["runs"], crashed["items"], len(crashed["examples"])) == ("error", 20, 10, 3)
    assert "400" in crashed["message"]
    assert (wrong["title"], wrong["message"], wrong["runs"]) == ("Failed output", "expected …, got …", 6)
    [outlier] = found["metadata"]
    assert (outlier["title"], outlier["items"], outlier["out_of"], outlier["other_items"]) == ("language = tr", 8, 8, 5)
    assert inputs(api, experiment, group=wrong["id"], limit=4) == [10, 10, 11, 11, 12, 12]
    assert set(inputs(api, experiment, group=outlier["id"])) == set(range(8))
    assert inputs(api, experiment, q="ZEBRA 11") == [11, 11]
    assert inputs(api, experiment, q="order", metadata="language=en", limit=3) == [8, 8, 9, 9]
    assert inputs(api, experiment, q="zebra", outcome="passed") == []
    api.refused(422, "GET", f"/experiments/{experiment['id']}/runs?group=nothing")

    monkeypatch.setenv("SHIPWORTHY_URL", api.url)
    monkeypatch.setenv("SHIPWORTHY_TOKEN", api.as_role("builder").token)
    over_mcp = (tools := Tools()).group_failures(experiment["id"])
    assert [each["id"] for each in over_mcp["groups"] + over_mcp["metadata"]] == [
        crashed["id"],
        wrong["id"],
        outlier["id"],
    ]
    assert len(tools.read_failures(experiment["id"], group=crashed["id"])["runs"]) == 10


def test_items_that_are_run_again_make_no_baseline(api, agent):
    whole = api.run(pack_size=1000)
    agent.behave = echo
    api.patch("/datasets/cases/items/1", expected="corrected")
    api.delete("/datasets/cases/items/2")

    again = api.wait(api.post(f"/experiments/{whole['id']}/again")["id"])
    searched = api.wait(api.post(f"/experiments/{whole['id']}/again", only={"q": "zebra"})["id"])

    assert inputs(api, again) == [0, *range(2, 13)]
    assert (inputs(api, again, outcome="failed"), inputs(api, searched)) == ([0], [10, 11, 12])
    assert (again["selected_from"], again["selection"].partition(".")[0]) == (39, "This ran only 12 of the 39 items")
    compared = api.get(f"/experiments/{again['id']}/compare")
    assert (compared["fixed"], compared["verdict"], again["verdict"]) == (11, "undecided", "undecided")
    assert "picked" in api.refused(409, "POST", f"/experiments/{again['id']}/accept")["detail"]
    every = api.run(items=[1, *range(3, 41)], pack_size=1000)
    api.refused(409, "GET", f"/experiments/{every['id']}/as-baseline")
    assert api.get(f"/experiments/{api.run(pack_size=1000)['id']}/compare")["baseline"]["id"] == whole["id"]
    api.refused(409, "POST", f"/experiments/{searched['id']}/again")
    api.refused(422, "POST", "/evals/answers/experiments", {"items": [2]})


def test_a_picked_item_pairs_with_its_own_run_and_the_rest_are_not_removed(api, serve):
    agent = serve(echo)
    api.add_eval(agent.url, [{"input": 1, "expected": 1}] * 2 + numbered(30), require={"no_regression": True})
    api.run(pack_size=1000)
    api.add_version(serve(echo).url)

    picked = api.run(version=2, items=[2])

    assert picked["gate"]["result"] == "passed"
    [pair] = api.every(f"/experiments/{picked['id']}/compare/items")
    assert [run["item_id"] for run in pair["baseline_runs"]] == [2]


def test_where_nothing_fails_the_poor_runs_are_the_group_and_scores_are_columns(api, serve):
    items = [
        {"input": ids, "expected": {"ids": ["a", "b"]}, "metadata": {"size": len(ids)}}
        for ids in (["a", "b"], ["a"], ["x"])
    ]
    api.add_eval(serve(lambda call: {"output": {"ids": call["input"]}}).url, items, [RETRIEVAL], goal="recall@2")
    experiment = api.run(pack_size=1000)

    [group] = api.get(f"/experiments/{experiment['id']}/failures")["groups"]
    frame = Client(api.url, api.token).experiments.dataframe(experiment["id"])

    assert (group["kind"], group["name"], inputs(api, experiment, group="all")) == ("low", "recall@2", [["x"]])
    assert (list(frame["scores.recall@2"]), list(frame["metadata.size"])) == ([1, 0.5, 0], [2, 1, 1])
    assert list(frame.index) == [run["id"] for run in api.runs(experiment)]


def test_a_dataframe_keeps_no_score_apart_from_a_failure(api, agent):
    client = Client(api.url, api.token)
    frame = client.experiments.dataframe(api.run(pack_size=1000)["id"])
    client.runs.report([{"id": "1", "agent": "agent", "input": 2**60 + 1, "error": "boom"}])

    passed = frame["scores.output"]
    assert (passed.isna().sum(), passed.sum(), passed.mean(), frame["error"].notna().sum()) == (10, 27, 0.9, 10)
    assert frame["reasons.output"].iloc[10] == 'expected 10, got "zebra 10"'
    [row] = client.runs.dataframe(status="failed").itertuples()
    assert (row.input, row.error, row.started_at.tzname()) == (2**60 + 1, "boom", "UTC")
    assert client.runs.dataframe(q="nothing").empty


def by_parity(call):
    failures = material(call)["failures"]
    of = {
        name: [each["number"] for each in failures if int(each["expected"]) % 3 == left]
        for name, left in (("A", 0), ("B", 1))
    }
    return chat_reply(json.dumps({"themes": [{"name": n, "description": "So.", "failures": f} for n, f in of.items()]}))


@pytest.fixture
def failed(api, serve):
    """The path of an experiment with 60 failures."""
    items = [{"input": {"number": number, "password": "hunter2"}, "expected": number} for number in range(60)]
    api.add_eval(serve(lambda call: {"output": "wrong"}).url, items)
    return f"/experiments/{api.run(pack_size=1000)['id']}"


def test_themes_are_priced_first_and_each_has_its_runs(api, serve, failed):
    model = serve(by_parity)
    api.add_model(model.url, input_price=1000, output_price=0)

    estimate = api.post(f"{failed}/themes/estimate")
    assert (estimate["runs"], estimate["calls"], model.calls) == (60, 3, [])
    api.refused(404, "GET", f"{failed}/themes")
    api.post(f"{failed}/themes")
    found = api.get(f"{failed}/themes", wait=600)

    assert (found["status"], found["finished"], found["without_theme"]) == ("completed", 60, 20)
    assert found["cost"] == pytest.approx(0.3)
    assert estimate["cost"] == pytest.approx(len(json.dumps(model.calls)) / 4 / 1000, rel=0.4)
    theme = next(each for each in found["themes"] if each["name"] == "B")
    assert [run["expected"] for run in api.every(f"{failed}/runs", group=theme["id"])] == list(range(1, 60, 3))
    assert {each["name"] for each in material(model.calls[-1])["themes_so_far"]} == {"A", "B"}
    assert "hunter2" not in json.dumps(model.calls)

    api.post(f"{failed}/themes", max_cost=0.15)
    limited = api.get(f"{failed}/themes", wait=600)
    assert (limited["status"], limited["finished"], len(model.calls)) == ("cancelled", 50, 5)
    for model.behave, said in (
        (lambda _: chat_reply("No idea."), "no theme"),
        (lambda _: model_error(401, "Who?"), "Who?"),
    ):
        api.post(f"{failed}/themes")
        broken = api.get(f"{failed}/themes", wait=600)
        assert (broken["status"], said in broken["message"]) == ("failed", True)


def test_a_cancel_stops_the_calls_and_counts_the_last(api, serve, failed):
    gate = threading.Event()
    model = serve(gated(gate, by_parity))
    api.add_model(model.url, input_price=1000, output_price=0)
    api.post(f"{failed}/themes")
    eventually(lambda: model.calls, 120)

    assert api.post(f"{failed}/themes")["status"] == "running"
    assert api.post(f"{failed}/themes/cancel")["status"] == "cancelled"
    gate.set()

    eventually(lambda: api.get(f"{failed}/themes")["cost"])
    assert (api.get(f"{failed}/themes")["status"], len(model.calls)) == ("cancelled", 1)
