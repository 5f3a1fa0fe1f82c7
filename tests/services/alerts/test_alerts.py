"""Alerts: one message when an incident begins, and one when it ends."""

from datetime import UTC, datetime, timedelta

from services.webhooks.messages import for_chat
from tests.support.monitors import MONITOR, POLITE, add_monitor, settled
from tests.support.production import deliveries
from tests.support.rollouts import BAD, CRASH, GOOD, report_many
from tests.support.server import eventually

ALERTS = "/agents/agent/alerts"
MARKUP = "<!channel> & <https://example.com|*x*>"


def incidents(api, count, status="open"):
    return eventually(lambda: len(found := api.every("/incidents", status=status)) >= count and found)


def counted(api, server):
    """The alert `health`, once it has counted every run."""
    waiting = "SELECT 1 FROM alert_inputs JOIN alerts a ON a.id = alert_id JOIN environments e ON e.id = environment_id"
    name = api.get("/me")["environment"]
    eventually(lambda: not server.sql(f"{waiting} WHERE e.name = %s LIMIT 1", name))
    return api.get(f"{ALERTS}/health")


def test_a_fallen_score_is_told_once_and_its_end_once(api, serve):
    receiver = serve(dict)
    api.post("/webhooks", name="hook", url=receiver.url, events=["alert.opened", "alert.resolved"])
    add_monitor(api, [POLITE | {"config": {"checks": [{"name": MARKUP, "op": "contains", "value": "please"}]}}])
    report_many(api, ([GOOD] * 9 + [BAD]) * 20)
    settled(api)
    alert = api.post(ALERTS, name="health", monitor="watch", watch=["scores"])
    assert [(each["text"], each["values"]) for each in alert["figures"]] == [("90.0%", 200)]

    bad = report_many(api, [BAD] * 100)
    [opened] = incidents(api, 1)
    report_many(api, [GOOD] * 150)
    [closed] = incidents(api, 1, "ended")

    assert (opened["id"], opened["figure"], opened["after"]) == (closed["id"], MARKUP, 0)
    assert 0.85 < opened["before"] < 0.95 and set(opened["runs"]) <= set(bad)
    sent = deliveries(api, "hook", 2)
    assert [each["event"] for each in sent] == ["alert.opened", "alert.resolved"]
    message = next(call for call in receiver.calls if call["type"] == "alert.opened")
    assert message["text"].startswith("agent: The score '&lt;!channel&gt; &amp; &lt;https://example.com|*x*&gt;' fell")
    assert message["blocks"][0]["text"] == {"type": "plain_text", "text": message["text"], "emoji": False}
    assert message["blocks"][1]["text"]["text"].endswith("/agents/agent/alerts|Open in Shipworthy>")


def test_errors_cost_and_duration_each_have_their_incident(api):
    def answer(seconds, cost):
        return GOOD | {
            "duration": seconds,
            "usage": [{"model": "m", "input_tokens": 1, "output_tokens": 1, "cost": cost}],
        }

    api.post("/agents", name="agent")
    api.post(ALERTS, name="health")
    report_many(api, [answer(1, 0.01)] * 200 + [answer(5, 0.04), CRASH] * 50)

    found = {each["kind"]: each for each in incidents(api, 3)}

    assert found["cost"]["message"].startswith("The cost rose from $0.0100 a run to $0.0400 a run")
    assert (found["duration"]["before"], found["duration"]["after"], found["errors"]["before"]) == (1, 5, 0)
    accepted = api.post(f"/incidents/{found['cost']['id']}/accept")
    assert (accepted["status"], accepted["ending"]) == (
        "ended",
        "admin accepted $0.0400 a run as the usual level of the cost.",
    )
    assert {each["name"]: each["moved"] for each in api.get(f"{ALERTS}/health")["figures"]} == {
        "error rate": True,
        "cost": False,
        "duration": True,
    }
    api.delete(f"{ALERTS}/health")
    assert [each["status"] for each in api.every("/incidents")] == ["ended"] * 3


def test_one_bad_session_counts_once(api, server):
    report_many(api, [GOOD] * 200)
    api.post(ALERTS, name="health", watch=["errors"])
    earlier = (datetime.now(UTC) - timedelta(minutes=6)).isoformat()

    report_many(api, [CRASH | {"session": "angry", "started_at": earlier}] * 50)

    assert [(each["values"], each["moved"]) for each in counted(api, server)["figures"]] == [(201, False)]


def test_an_edited_evaluator_is_no_change_in_the_agent(api, server):
    add_monitor(api)
    report_many(api, [GOOD] * 200)
    settled(api)
    api.post(ALERTS, name="health", monitor="watch", watch=["scores"])

    api.patch("/evaluators/manners", config={"checks": [{"name": "polite", "op": "contains", "value": "kindly"}]})
    report_many(api, [GOOD] * 50)
    settled(api)

    assert [(each["usual"], each["values"]) for each in counted(api, server)["figures"]] == [(0, 50)]
    assert api.every("/incidents") == []


def test_a_monitor_that_stops_scoring(api):
    add_monitor(api)
    api.post(ALERTS, name="health", monitor="watch")

    api.delete(MONITOR)
    report_many(api, [GOOD])
    [stopped] = incidents(api, 1)
    assert stopped["message"] == "The monitor 'watch' has stopped scoring: it was deleted."
    api.refused(409, "POST", f"/incidents/{stopped['id']}/accept")
    add_monitor(api)
    report_many(api, [GOOD])

    assert [each["ending"] for each in incidents(api, 1, "ended")] == ["The monitor 'watch' is scoring again."]
    api.delete(f"{ALERTS}/health")


def test_an_alert_that_would_stay_silent_is_refused(api):
    add_monitor(api)
    wrong = [{"watch": ["scores"]}, {"watch": []}, {"monitor": "nothing"}, {"monitor": "watch", "scores": ["polit"]}]

    for body in [*wrong, {"monitor": "watch", "watch": ["cost"]}, {"scores": ["polite"]}]:
        api.refused(422, "POST", ALERTS, {"name": "health"} | body)
    api.post(ALERTS, name="health", monitor="watch", scores=["polite"])
    api.refused(409, "POST", ALERTS, {"name": "health"})
    api.delete(f"{ALERTS}/health")


def test_every_event_has_a_text_that_slack_takes():
    longest = for_chat("alert.opened", {"text": "&" * 10_000, "url": "http://127.0.0.1/e/default"})

    assert len(longest["blocks"][0]["text"]["text"]) <= 3000
    assert for_chat("ping", {"webhook": "hook"})["text"] == "ping"
    assert for_chat("run.failed", {"agent": "support", "id": "run_1"})["text"] == "run.failed support run_1"
