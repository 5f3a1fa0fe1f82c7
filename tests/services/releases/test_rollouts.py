"""Rollouts: who gets the candidate, and what ends one."""

from collections import defaultdict

import pytest
from aiohttp import web

from tests.support.conversations import add_test, says
from tests.support.monitors import MONITOR, POLITE, add_monitor, settled
from tests.support.production import deliveries, invoke
from tests.support.rollouts import BAD, CRASH, GOOD, NOWHERE, add_canary, ended, report_many, report_pairs, roll_out
from tests.support.server import eventually
from tests.support.stand_ins import echo

START = "/agents/agent/rollouts"
REQUEST = {"version": 2, "share": 0.5, "monitor": "watch"}


def weighed(api, rollout, runs):
    """The rollout, once it has looked at this many runs of the canary, and at all of their scores."""
    settled(api)
    last = api.get(rollout)["checked_at"]

    def is_whole():
        found = api.get(rollout)
        return (found["status"] != "running" or found["checked_at"] != last) and found

    last = eventually(is_whole)["checked_at"]
    found = eventually(is_whole)
    assert found["canary_traffic"]["runs"] == runs
    return found


def findings(rollout):
    return {each["name"]: each["finding"] for each in rollout["figures"]}


def code(serve, give, **config):
    url = serve(lambda call: give(call["output"])).url
    return {"name": "own", "kind": "code", "config": {"url": url, **config}}


def test_one_worse_score_takes_it_out_with_an_alert_and_the_runs_that_show_why(api, serve):
    receiver = serve(dict)
    api.post("/webhooks", name="hook", url=receiver.url, events=["alert.opened", "alert.resolved", "rollout.finished"])
    checks = [*POLITE["config"]["checks"], {"name": "thankful", "op": "contains", "value": "Thanks"}]
    add_canary(api, evaluators=[POLITE | {"config": {"checks": checks}}])
    report_pairs(api, [GOOD] * 100, [BAD] * 100)
    rollout = roll_out(api, promote=True)

    ids = report_pairs(api, [{"output": "Thanks"}, {"output": "Thanks, please"}] * 20)

    found = ended(api, rollout)
    assert (found["status"], findings(found)["polite"]) == ("rolled_back", "worse")
    assert "'polite' is 50.0% against 100.0%, over 40 pairs" in found["message"]
    assert set(found["runs"]) == set(ids[::2])
    live = api.get("/agents/agent/live")
    assert (live["version"], live["rollout"]) == (1, None)
    [incident] = api.every("/incidents")
    assert (incident["rollout"], incident["runs"]) == (found["id"], found["runs"])
    assert [each["event"] for each in deliveries(api, "hook", 2)] == ["rollout.finished", "alert.opened"]


def test_errors_take_it_out_however_good_its_answers_are(api):
    add_canary(api)
    rollout = roll_out(api)

    ids = report_pairs(api, [CRASH, GOOD] * 20)

    found = ended(api, rollout)
    assert (found["status"], findings(found)["error rate"], set(found["runs"])) == (
        "rolled_back",
        "worse",
        set(ids[::2]),
    )


def test_a_number_is_worse_in_its_own_direction(api, serve):
    add_canary(api, evaluators=[code(serve, lambda output: {"value": len(output)}, lower_is_better=True)])
    rollout = roll_out(api)

    report_pairs(api, [{"output": "Long" * 20}] * 40)

    assert "the mean of 'own' is 80.00 against 12.00" in ended(api, rollout)["message"]


@pytest.mark.parametrize(("promote", "status", "live"), [(False, "passed", 1), (True, "promoted", 2)])
def test_an_equal_canary_passes_and_goes_live_if_asked(api, promote, status, live):
    add_canary(api)
    rollout = roll_out(api, promote=promote)

    report_pairs(api, [GOOD] * 60)

    assert (ended(api, rollout)["status"], api.get("/agents/agent")["live"]) == (status, live)
    assert api.every("/incidents") == []


def test_nothing_passes_for_want_of_evidence(server, serve):
    """Each case would pass on the results that are known."""

    def judge(output):
        if output == "Odd":
            return web.Response(status=400)
        return {"label": output} if output == "Red" else {"passed": output != BAD["output"]}

    one_user, odd, red = GOOD | {"user": "ann"}, {"output": "Odd"}, {"output": "Red"}
    cases = {
        "v2 has had no runs yet": ([], None),
        "count against it: 30": ([GOOD, odd] * 30, None),
        "count against it: 20": ([GOOD, GOOD, CRASH] * 20, [GOOD, GOOD, CRASH] * 20),
        "needed to decide the error rate and 'own'": ([one_user] * 60, None),
        "less than its share of the runs": ([GOOD] * 60, [GOOD] * 60, [GOOD | {"version": 1}] * 60),
        "name no version count against v2: 30": ([GOOD] * 60, None, [CRASH] * 30),
        "counted by run, 'own' is 50.0 points worse": (
            [GOOD] * 60 + [BAD | {"user": "bob"}] * 60,
            [GOOD] * 60 + [one_user] * 60,
        ),
        "none of the monitor's scores can be better or worse": ([red] * 60, [red] * 60),
    }
    started = {}
    for words, (canary, live, *others) in cases.items():
        api = server.new_environment()
        add_canary(api, evaluators=[code(serve, judge)])
        started[words] = api, roll_out(api, promote=True), len(canary)
        report_pairs(api, canary, live, *others) if canary else report_many(api, [GOOD | {"version": 1}] * 60)

    for words, (api, rollout, runs) in started.items():
        found = weighed(api, rollout, runs)
        assert found["status"] == "running" and words in found["message"], found
        assert api.post(f"{rollout}/cancel")["status"] == "cancelled"


def test_a_filter_cannot_hide_the_canarys_bad_runs_and_a_pass_says_what_it_left_out(api):
    add_canary(api, filter={"q": "please"})
    rollout = roll_out(api)
    report_pairs(api, [GOOD, BAD] * 60)

    assert "samples less of v2 than its share" in weighed(api, rollout, 120)["message"]

    api.post(f"{rollout}/cancel")
    rollout = roll_out(api)
    report_pairs(api, [GOOD] * 60)

    assert ended(api, rollout)["message"].endswith("of v1. Runs outside the monitor's filter were not scored.")


def test_each_run_is_held_to_the_share_of_its_time(api):
    add_canary(api)
    rollout = roll_out(api, share=0.1)
    report_many(api, ([GOOD | {"version": 2}] + [GOOD | {"version": 1}] * 9) * 10)

    api.patch(rollout, share=0.5)
    report_pairs(api, [GOOD] * 50)

    assert ended(api, rollout)["status"] == "passed"


def test_it_is_taken_out_when_its_monitor_stops_or_changes(server, serve):
    def lenient(api):
        api.patch("/evaluators/manners", config={"checks": [{"name": "polite", "op": "contains", "value": "o"}]})
        report_pairs(api, [BAD] * 60)

    breaks = code(serve, lambda output: {"passed": True} if "please" in output else web.Response(status=400))
    cases = {
        "was deleted": ({}, lambda api: api.delete(MONITOR)),
        "it is paused": ({}, lambda api: api.patch(MONITOR, paused=True)),
        "no longer scores as it did": ({}, lenient),
        "because an evaluator broke": ({"evaluators": [breaks]}, lambda api: report_pairs(api, [BAD] * 12)),
        "sampled none of the runs of v2": ({"filter": {"q": "please"}}, lambda api: report_pairs(api, [BAD] * 100)),
    }
    started = {}
    for words, (monitor, upset) in cases.items():
        api = server.new_environment()
        add_canary(api, **monitor)
        started[words] = api, roll_out(api)
        upset(api)

    for words, (api, rollout) in started.items():
        found = ended(api, rollout)
        assert found["status"] == "rolled_back" and words in found["message"], found
        assert [each["message"] for each in api.every("/incidents")] == [found["message"]]


def test_a_monitor_of_sessions_decides_on_those_that_began_during_the_rollout(api):
    add_canary(api, unit="session", idle_seconds=1)
    report_many(api, [GOOD | {"session": "early", "version": 1}])
    rollout = roll_out(api)

    canary = [BAD | {"session": name} for name in ["early", *(f"c{number}" for number in range(20))]]
    report_pairs(api, canary, [GOOD | {"session": f"l{number}"} for number in range(21)])

    found = ended(api, rollout)
    assert (found["status"], found["canary_traffic"]["scored"]) == ("rolled_back", 20)


def test_a_user_or_a_session_stays_on_one_version(api, serve):
    agent = serve(lambda call: {"output": f"{call['context']['config']['params']['tone']}, please"})
    add_canary(api, agent.url)
    rollout = roll_out(api, share=0.3)

    def on_canary():
        return {user for user in range(60) if api.get("/agents/agent/live", user=user)["version"] == 2}

    few = on_canary()
    served = defaultdict(set)
    for user in [min(few), min(set(range(60)) - few)]:
        for keys in ({"user": str(user), "session": "other"}, {"session": str(user)}):
            found = invoke(api, "Hi", **keys)
            served[user in few].add((found["version"], found["output"]))
    assert served == {True: {(2, "curt, please")}, False: {(1, "kind, please")}}
    assert 4 <= len(few) <= 35
    api.patch(rollout, share=0.9)
    assert few < on_canary()
    api.post(f"{rollout}/cancel")
    assert invoke(api, "Hi", user=str(min(few)))["version"] == 1
    api.refused(409, "PATCH", rollout, {"share": 0.5})


@pytest.mark.parametrize(
    ("path", "body", "status", "live"),
    [
        ("versions/2/promote", {}, "promoted", 2),
        ("versions/3/promote", {}, "cancelled", 3),
        ("rollback", {}, "cancelled", 1),
        ("rollback", {"to": 1}, "cancelled", 1),
    ],
)
def test_a_promotion_or_a_rollback_by_hand_ends_it(api, path, body, status, live):
    add_canary(api)
    api.add_version(NOWHERE)
    rollout = roll_out(api)

    assert api.post(f"/agents/agent/{path}", **body)["version"] == live
    assert (api.get(rollout)["status"], api.get("/agents/agent/live")["rollout"]) == (status, None)


def test_the_publish_requirement_holds_at_the_start_and_at_the_end(api, serve):
    add_canary(api, serve(echo).url)
    add_test(api, says("hello"))
    api.patch("/agents/agent", require_passing_tests=True)
    assert "requires passing tests" in api.refused(409, "POST", START, REQUEST)["detail"]

    api.patch("/agents/agent", require_passing_tests=False)
    rollout = roll_out(api, promote=True)
    api.patch("/agents/agent", require_passing_tests=True)
    report_pairs(api, [GOOD] * 60)

    assert (ended(api, rollout)["status"], api.get("/agents/agent")["live"]) == ("passed", 1)


def test_what_could_not_be_judged_is_refused(api):
    add_canary(api)
    api.add_version(NOWHERE, capabilities=[{"name": "other"}])
    add_monitor(api, name="narrow", filter={"version": 1})
    add_monitor(api, name="partial", filter={"metadata": ["plan=pro"]})
    add_monitor(api, name="resting", paused=True)
    wrong = [{"share": 0}, {"share": 1}, {"version": 1}, {"version": 3}, {"version": 9}, {"monitor": "nothing"}]

    for change in [*wrong, {"monitor": "narrow"}, {"monitor": "partial", "promote": True}]:
        api.refused(422, "POST", START, REQUEST | change)
    api.refused(409, "POST", START, REQUEST | {"monitor": "resting"})
    rollout = roll_out(api)
    api.refused(409, "POST", START, REQUEST)
    assert "rollout" in [each["kind"] for each in api.refused(409, "DELETE", "/agents/agent")["in_use_by"]]
    api.post(f"{rollout}/cancel")


def test_a_canary_that_nothing_watches_gets_no_traffic(api, server):
    add_canary(api)
    rollout = roll_out(api)
    long_ago = "UPDATE rollouts SET checked_at = now() - interval '6 minutes' WHERE id = %s"

    def is_withheld():
        server.sql(long_ago, rollout.rpartition("/")[2])
        return api.get("/agents/agent/live")["rollout"] is None

    eventually(is_withheld)
    eventually(lambda: api.get("/agents/agent/live")["rollout"])
    api.post(f"{rollout}/cancel")


def test_a_workflow_that_was_ended_by_hand_is_started_again(api, server):
    add_canary(api)
    rollout = roll_out(api)

    server.temporal(lambda client: client.get_workflow_handle(rollout.rpartition("/")[2]).terminate())
    report_pairs(api, [BAD] * 20)

    assert ended(api, rollout)["status"] == "rolled_back"
