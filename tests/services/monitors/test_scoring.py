"""Monitors score the runs that they sample, once each, and count those that they could not."""

import threading

from tests.support.judges import judge, material
from tests.support.monitors import MONITOR, POLITE, add_monitor, passes, settled
from tests.support.production import invoke, report, run
from tests.support.server import eventually
from tests.support.stand_ins import echo, verdicts
from tests.support.traces import export, json_span


def counts(monitor):
    return {name: count for name, count in monitor["counts"].items() if count}


def test_reported_and_invoked_runs_get_scores_and_errors_are_counted(api, serve):
    api.add_agent(serve(echo).url)
    [before] = report(api, run(0))
    add_monitor(api, sample=1)
    kind, rude, failed = report(api, run(1, output="Sit, please."), run(2, output="Sit."), run(3, error="Boom."))
    report(api, run(1, output="Sit, please."), run(4, agent="other"))
    invoked = invoke(api, "Yes, please.")["id"]

    monitor = settled(api)

    assert counts(monitor) == {"scored": 3, "errors": 1}
    assert monitor["last_scored_at"] is not None
    shown = [passes(api.get(f"/runs/{each}")) for each in (before, kind, rude, failed, invoked)]
    assert shown == [{}, {"polite": True}, {"polite": False}, {}, {"polite": True}]
    score = api.get(f"/runs/{rude}")["scores"]["polite"]
    assert (score["source"], score["evaluator"], score["broke"]) == ("evaluator", "manners", False)


def test_samples_and_filters_choose_the_runs_and_two_monitors_share_a_score(api):
    add_monitor(api, sample=0.25)
    add_monitor(api, name="pro", filter={"version": 2, "metadata": ["plan=pro"], "q": "refund"})
    add_monitor(api, name="none", sample=0)
    wanted = {"version": 2, "metadata": {"plan": "pro"}, "input": "A refund?"}
    near = [wanted | other for other in ({"version": 1}, {"metadata": {"plan": "free"}}, {"input": "Hello"})]
    report(api, *(run(number, **[wanted, *near][number % 4]) for number in range(400)))

    quarter, pro, none = (settled(api, f"/agents/agent/monitors/{name}") for name in ("watch", "pro", "none"))

    assert 55 <= quarter["counts"]["scored"] <= 145
    assert (counts(pro), counts(none)) == ({"scored": 100}, {})
    assert {tuple(each["scores"]) for each in api.every("/runs")} == {(), ("polite",)}


def test_a_judge_stops_at_the_daily_limit_and_a_backfill_scores_what_it_skipped(api, serve):
    model = serve(lambda _: verdicts(good=True))
    api.add_model(model.url, input_price=1000, output_price=1000)
    add_monitor(api, [judge()])
    [first] = report(api, run(0))
    one = settled(api)["cost_today"]
    assert [span["evaluator"] for span in api.every(f"/runs/{first}/spans")] == ["tone"]
    assert api.get(f"/runs/{first}")["cost"] is None

    api.patch(MONITOR, daily_cost_limit=4.5 * one)
    report(api, *map(run, range(1, 30)))
    monitor = settled(api)

    assert counts(monitor) == {"scored": 5, "skipped": 25, "skipped_for": {"cost_limit": 25}}
    assert (monitor["skipping"], len(model.calls)) == ("cost_limit", 5)

    estimate = api.post(f"{MONITOR}/estimate", since="2020-01-01")
    assert (estimate["runs"], round(estimate["cost"] / one, 6), len(model.calls)) == (25, 25, 5)
    assert "It would stop at" in estimate["message"]
    capped = api.get(f"/backfills/{api.post(f'{MONITOR}/backfills', since='2020-01-01')['id']}", wait=60)
    assert (capped["status"], capped["stop_reason"], capped["done"]) == ("stopped", "cost_limit", 5)
    started = api.post(f"{MONITOR}/backfills", since="2020-01-01", max_cost=100 * one)
    rest = api.get(f"/backfills/{started['id']}", wait=60)
    assert (rest["status"], rest["runs"], rest["done"]) == ("completed", 20, 20)
    assert (counts(api.get(MONITOR)), len(model.calls)) == ({"scored": 30}, 30)


def test_a_run_on_which_an_evaluator_broke_is_counted_and_a_backfill_mends_it(api, serve):
    replies = ["nonsense"]
    code = {"name": "own", "kind": "code", "config": {"url": serve(lambda _: replies[0]).url}}
    add_monitor(api, [POLITE, code])
    [broken] = report(api, run(output="please"))
    assert counts(settled(api)) == {"broken": 1}
    assert api.get(f"/runs/{broken}")["scores"]["own"]["broke"]

    replies[0] = {"passed": True}
    api.get(f"/backfills/{api.post(f'{MONITOR}/backfills', since='2020-01-01')['id']}", wait=60)

    assert counts(api.get(MONITOR)) == {"scored": 1}
    assert passes(api.get(f"/runs/{broken}")) == {"polite": True, "own": True}


def test_a_session_is_scored_whole_when_idle_and_again_if_it_goes_on(api, serve):
    model = serve(lambda call: verdicts(good="a3" not in material(call)["output"]))
    api.add_model(model.url)
    add_monitor(api, [judge()], unit="session", idle_seconds=1)
    first, second, alone = report(api, run(1, session="s"), run(2, session="s"), run(9))
    assert counts(settled(api)) == {"scored": 1}
    [call] = model.calls
    assert [step["content"] for step in material(call)["input"]["conversation"]] == ["q1", "a1", "q2", "a2"]

    [third] = report(api, run(3, session="s"))

    assert counts(settled(api)) == {"scored": 1}
    shown = [passes(api.get(f"/runs/{each}")) for each in (first, second, third, alone)]
    assert shown == [{}, {"session.good": True}, {"session.good": False}, {}]
    assert [each["id"] for each in api.every("/runs", agent="agent", monitor="watch")] == [third]


def test_a_conversation_that_is_deleted_while_it_is_scored_leaves_no_words(api, serve, server):
    deleted = threading.Event()
    code = serve(lambda call: deleted.wait(60) and {"passed": True, "reason": call["output"]})
    add_monitor(api, [{"name": "own", "kind": "code", "config": {"url": code.url}}])
    add_monitor(api, name="quick", unit="session", idle_seconds=1)
    report(api, run(session="s", output="a-private-word", user="a-private-word"))
    settled(api, "/agents/agent/monitors/quick")
    eventually(lambda: code.calls)
    [conversation] = api.every("/agents/agent/conversations")
    api.delete(f"/agents/agent/conversations/{conversation['id']}")
    deleted.set()

    assert counts(settled(api)) == {"skipped": 1, "skipped_for": {"erased": 1}}
    assert server.tables_holding("a-private-word") == []


def test_a_function_that_needs_the_trace_gets_it_and_breaks_without_one(api, serve):
    code = serve(lambda call: {"passed": True, "reason": " ".join(span["name"] for span in call["trace"])})
    add_monitor(api, [{"name": "steps", "kind": "code", "config": {"url": code.url, "reads": ["trace"]}}])
    attributes = {"openinference.span.kind": "AGENT", "shipworthy.agent": "agent", "output.value": "Done."}
    export(api, json_span(1, None, attributes))
    report(api, run())

    eventually(lambda: counts(api.get(MONITOR)) == {"scored": 1, "broken": 1})

    [traced] = api.every("/runs", source="trace")
    assert (traced["scores"]["steps"]["reason"], len(code.calls)) == ("step", 1)
