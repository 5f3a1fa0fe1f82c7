"""How runs are spread over child workflows, and how an experiment is stopped."""

import asyncio
import time

import pytest

from tests.support.api import finished, numbered
from tests.support.judges import JUDGE
from tests.support.server import eventually
from tests.support.stand_ins import after, answers_then_hangs, echo, verdicts


def test_a_first_small_experiment_has_a_child_for_each_run_and_a_quick_agents_next_one_a_pack(server, api, serve):
    api.add_eval(serve(echo).url, numbered(20))

    first, second = api.run(), api.run()

    assert sorted(server.children_of(first["id"])) == sorted(f"{first['id']}-run-{number}" for number in range(1, 21))
    assert {run["id"] for run in api.runs(first)} == set(server.children_of(first["id"]))
    assert server.children_of(second["id"]) == [f"{second['id']}-runs-1-to-20"]
    assert first["workflow_url"].endswith(f"/workflows/{first['id']}")


@pytest.mark.parametrize("pack_size", [1, 7, 1000])
def test_concurrency_is_filled_and_never_exceeded(api, serve, pack_size):
    async def once_all_slots_are_taken(call):
        while agent.most_in_flight < 5:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        return await after(0.02)(call)

    agent = serve(once_all_slots_are_taken)
    api.add_eval(agent.url, numbered(30))

    summary = api.run(concurrency=5, pack_size=pack_size)["summary"]

    assert (summary["items_passed"], len(agent.calls), agent.most_in_flight) == (30, 30, 5)


def test_a_pack_is_judged_while_its_agent_calls_go_on(api, serve):
    api.add_eval(serve(answers_then_hangs(3)).url, numbered(10))

    started = api.start(pack_size=10)

    eventually(lambda: finished(api, started) == 3)
    assert len(api.runs({"id": started})) == 3
    api.post(f"/experiments/{started}/cancel")


def test_a_small_experiment_does_not_wait_for_a_stuck_large_one(api, serve):
    stuck = serve(after(600))
    api.add_eval(stuck.url, numbered(5000))
    api.add_agent(serve(echo).url, "quick")
    api.add_dataset(numbered(2), "few")
    api.post("/evals", name="small", agent="quick", dataset="few", evaluators=["right"])
    large = api.start(concurrency=200, pack_size=50)
    eventually(lambda: stuck.in_flight == 200)

    assert api.run("small")["summary"]["items_passed"] == 2
    api.post(f"/experiments/{large}/cancel")


@pytest.mark.parametrize("pack_size", [1, 8])
def test_cancel_keeps_finished_runs_and_drops_the_calls_in_flight(server, api, serve, pack_size):
    agent = serve(answers_then_hangs(3))
    api.add_eval(agent.url, numbered(40))
    started = api.start(concurrency=4, pack_size=pack_size)
    eventually(lambda: finished(api, started) == 3 and agent.in_flight == 4)

    cancelled = api.post(f"/experiments/{started}/cancel")

    eventually(lambda: agent.in_flight == 0)
    server.temporal(lambda client: client.get_workflow_handle(started).result())
    runs = api.runs(cancelled)
    assert (cancelled["status"], cancelled["partial"], len(runs), len(agent.calls)) == ("cancelled", True, 40, 7)
    assert [cancelled["summary"]["outcomes"][outcome] for outcome in ("passed", "error")] == [3, 37]
    assert {run["error"]["code"] for run in runs if run["error"]} == {"cancelled"}
    assert api.get(f"/experiments/{started}") == cancelled == api.post(f"/experiments/{started}/cancel")


def test_a_call_that_a_cancel_dropped_has_an_unknown_cost(api, serve):
    async def priced(call):
        return {**await behave(call), "usage": [{"cost": 0.5}]}

    behave = answers_then_hangs(1)
    agent = serve(priced)
    api.add_eval(agent.url, numbered(2))
    started = api.start(concurrency=1)
    eventually(lambda: finished(api, started) and agent.in_flight)

    summary = api.post(f"/experiments/{started}/cancel")["summary"]

    assert (summary["cost"], summary["known_cost"], summary["runs_without_cost"]) == (None, 0.5, 1)


def test_cancel_stops_the_judge(api, serve):
    model = serve(after(600, lambda _: verdicts(kind=True, brief=True)))
    api.add_model(model.url)
    api.add_eval(serve(echo).url, numbered(30), [JUDGE])
    started = api.start(concurrency=3, pack_size=30)
    eventually(lambda: model.in_flight == 3)

    summary = api.post(f"/experiments/{started}/cancel")["summary"]

    eventually(lambda: model.in_flight == 0)
    time.sleep(0.5)
    assert (len(model.calls), summary["outcomes"]["error"]) == (3, 30)


def test_no_late_write_changes_a_cancelled_experiment(server, api, serve):
    api.add_eval(serve(after(0.005)).url, numbered(5000))
    started = api.start(concurrency=20, pack_size=100)
    eventually(lambda: finished(api, started))

    cancelled = api.post(f"/experiments/{started}/cancel")

    server.temporal(lambda client: client.get_workflow_handle(started).result())
    rows = dict(server.sql("SELECT outcome, count(*) FROM runs WHERE experiment_id = %s GROUP BY 1", started))
    assert rows == {outcome: count for outcome, count in cancelled["summary"]["outcomes"].items() if count}
    assert sum(rows.values()) == 5000


@pytest.mark.parametrize("action", ["cancel", "terminate"])
def test_a_workflow_that_an_operator_ends_does_not_stay_running(server, api, serve, action):
    agent = serve(answers_then_hangs(1))
    api.add_eval(agent.url, numbered(4))
    started = api.start(concurrency=1)
    eventually(lambda: finished(api, started))

    server.temporal(lambda client: getattr(client.get_workflow_handle(started), action)())

    experiment = api.wait(started)
    assert (experiment["status"], experiment["summary"]["items_passed"], len(api.runs(experiment))) == (
        "cancelled",
        1,
        4,
    )
    eventually(lambda: agent.in_flight == 0)


def test_a_terminated_child_costs_only_its_own_runs(server, api, serve):
    agent = serve(lambda call: after(600 if call["input"] == 0 else 0)(call))
    api.add_eval(agent.url, numbered(3))
    started = api.start()
    eventually(lambda: finished(api, started) == 2 and agent.in_flight)
    [stuck] = [call["context"]["run_id"] for call in agent.calls if call["input"] == 0]

    server.temporal(lambda client: client.get_workflow_handle(stuck).terminate())

    runs = api.runs(api.wait(started))
    assert [run["outcome"] for run in runs] == ["error", "passed", "passed"]
    assert runs[0]["error"]["fault"] == "platform"
