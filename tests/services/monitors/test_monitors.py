"""Making monitors, by hand and from an eval file; what depends on them; and backfills."""

import threading

import pytest

from services.monitors.spending import Budget
from services.production.sampling import is_sampled, is_sampled_sql
from tests.support.api import EXACT
from tests.support.judges import judge
from tests.support.monitors import MONITOR, POLITE, add_monitor, passes, settled
from tests.support.production import report, run
from tests.support.server import eventually
from tests.support.stand_ins import chat_reply, gated, verdicts

NOWHERE = "http://127.0.0.1:9/never-called"
AGENT = {"name": "agent", "target": {"kind": "http", "url": NOWHERE}}


def backfill(api, **request):
    return api.get(f"/backfills/{api.post(f'{MONITOR}/backfills', since='2020-01-01', **request)['id']}", wait=60)


def test_a_monitor_that_could_not_work_is_refused(api):
    api.add_model(NOWHERE)
    add_monitor(api)
    labelled = {"name": "labelled", "kind": "classification", "config": {"expected": "metadata.label"}}
    pairwise = judge() | {"name": "pair", "kind": "pairwise"}
    for evaluator in (EXACT, labelled, pairwise, judge(), {"name": "steps", "kind": "trajectory", "config": {}}):
        api.post("/evaluators", **evaluator)

    for status, body, said in [
        (422, {"evaluators": ["right"]}, "needs an expected answer"),
        (422, {"evaluators": ["steps"]}, "needs an expected answer"),
        (422, {"evaluators": ["pair"]}, "needs a baseline"),
        (422, {"evaluators": ["absent"]}, "no evaluator named"),
        (422, {"evaluators": []}, "evaluators"),
        (422, {"evaluators": ["tone"], "daily_cost_limit": 1}, "has no price"),
        (422, {"sample": 1.5}, "sample"),
        (422, {"filter": {"status": "failed"}}, "filter.status"),
        (409, {"name": "watch"}, "already has a monitor"),
    ]:
        request = {"name": "new", "evaluators": ["manners"], **body}
        assert said in str(api.refused(status, "POST", "/agents/agent/monitors", request))
    assert api.patch(MONITOR, evaluators=["labelled"])["evaluators"] == ["labelled"]
    api.refused(422, "POST", f"{MONITOR}/backfills", {"since": "2999-01-01"})
    api.refused(422, "GET", "/runs", params={"monitor": "watch"})


def test_its_agent_and_evaluators_cannot_be_deleted_until_it_is(api):
    add_monitor(api)
    for path in ("/agents/agent", "/evaluators/manners"):
        [user] = api.refused(409, "DELETE", path)["in_use_by"]
        assert (user["kind"], user["name"], user["agent"]) == ("monitor", "watch", "agent")

    api.delete(MONITOR)

    api.delete("/evaluators/manners")
    api.delete("/agents/agent")


def test_an_eval_file_makes_changes_and_pauses_its_own_monitors(api):
    add_monitor(api, name="taken")

    def apply(*monitors, **more):
        return api.post("/apply", origin="file", agent=AGENT, monitors=list(monitors), **more)["monitors"]

    own = {"name": "watch", "evaluators": [POLITE | {"name": "own"}], "sample": "0.5", "filter": {"version": 2}}
    assert apply(own, branch="fix") == []
    api.refused(404, "GET", MONITOR)
    watch, namesake = apply(own, {"name": "taken", "evaluators": ["own"]})
    assert (watch, namesake["name"][:6]) == ({"name": "watch", "evaluators": ["own"]}, "taken@")
    assert (api.get(MONITOR)["sample"], api.get(MONITOR)["filter"]["version"]) == (0.5, 2)

    apply()
    assert [each["paused"] for each in api.every("/monitors")] == [False, True, True]
    apply({"name": "watch", "evaluators": ["manners"]})
    again = api.get(MONITOR)
    assert (again["paused"], again["sample"], again["filter"]["version"]) == (False, 1, None)
    api.patch(MONITOR, paused=True)
    apply(own)
    assert api.get(MONITOR)["paused"]

    request = {"origin": "file", "agent": AGENT, "branch": "fix", "monitors": [own | {"evaluators": [EXACT]}]}
    assert "monitors.0.evaluators.0" in str(api.refused(422, "POST", "/apply", request))


def test_a_backfill_takes_past_runs_and_sessions_once(api):
    runs = [run(n, session=f"s{n // 2}", metadata={"even": n % 2 == 0}) for n in range(1200)]
    report(api, *runs[:1000])
    report(api, *runs[1000:])
    add_monitor(api, filter={"metadata": ["even=true"]})
    add_monitor(api, name="whole", unit="session", idle_seconds=1, sample=0.1)

    assert 420 <= api.post(f"{MONITOR}/estimate", since="2020-01-01")["runs"] <= 780
    api.post("/agents/agent/monitors/whole/backfills", since="2020-01-01")
    done = backfill(api)

    assert [done[name] for name in ("status", "runs", "done", "matched")] == ["completed", 1200, 1200, 600]
    assert backfill(api)["matched"] == 0
    assert api.get(MONITOR)["counts"]["scored"] == 600
    assert api.get(MONITOR)["last_scored_at"] is None
    sessions = sum(is_sampled(f"s{number}", 0.1) for number in range(600))
    eventually(lambda: api.get("/agents/agent/monitors/whole")["counts"]["scored"] == sessions)


def test_a_backfill_is_priced_without_a_call_and_can_be_cancelled(api, serve):
    gate = threading.Event()
    model = serve(gated(gate, lambda _: verdicts(good=True)))
    api.add_model(model.url, input_price=1, output_price=1)
    report(api, *map(run, range(40)))
    add_monitor(api, [judge()])

    estimate = api.post(f"{MONITOR}/estimate", since="2020-01-01")
    assert (estimate["runs"], model.calls) == (40, [])
    assert 40 * 100e-6 < estimate["cost"] < 40 * 1000e-6
    started = api.post(f"{MONITOR}/backfills", since="2020-01-01")
    api.refused(409, "POST", f"{MONITOR}/backfills", {"since": "2020-01-01"})
    eventually(lambda: len(model.calls) == 16)

    assert api.post(f"/backfills/{started['id']}/cancel")["status"] == "cancelled"

    gate.set()
    [live] = report(api, run(99))
    assert (settled(api)["counts"]["scored"], len(model.calls)) == (1, 17)
    assert passes(api.get(f"/runs/{live}")) == {"good": True}


def test_a_limit_holds_when_a_model_reports_no_usage(api, serve):
    model = serve(lambda _: chat_reply('{"good": {"reason": "Yes.", "passed": true}}', usage=None))
    api.add_model(model.url, input_price=1, output_price=1)
    add_monitor(api, [judge()], daily_cost_limit=100)
    report(api, *map(run, range(5)))

    assert (settled(api)["counts"]["skipped_for"], len(model.calls)) == ({"cost_unknown": 4}, 1)


def test_python_and_sql_sample_the_same_keys(server):
    query = f"SELECT key FROM unnest(%s::text[]) key WHERE {is_sampled_sql('key', '0.3')}"
    keys = [f"séssion {number}" for number in range(2000)]

    sampled = [key for key in keys if is_sampled(key, 0.3)]

    assert [key for (key,) in server.sql(query, keys)] == sampled
    assert len(sampled) == pytest.approx(600, abs=60)


@pytest.mark.parametrize("limit", [0.5, 3, 10.5, 400])
def test_calls_in_flight_pass_a_limit_by_one_run_at_most(limit):
    budget = Budget(limit)
    while not budget.refusal:
        runs = budget.runs_at_once(16)
        budget = Budget(limit, budget.cost + runs, budget.priced + runs)
    assert budget.cost < limit + 1
