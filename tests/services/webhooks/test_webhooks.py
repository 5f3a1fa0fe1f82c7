"""Webhooks, checked with the Standard Webhooks library."""

import json

import pytest
from aiohttp import web
from standardwebhooks import Webhook, WebhookVerificationError

from tests.support.api import numbered
from tests.support.production import asks_first, decide, deliveries, invoke, report, run
from tests.support.server import eventually
from tests.support.stand_ins import echo


def verified(receiver, secret, index=-1):
    body = json.dumps(receiver.calls[index], separators=(",", ":"))
    return Webhook(secret).verify(body, dict(receiver.headers[index]))


def test_runs_and_holds_are_signed_and_carry_no_content(api, serve):
    receiver = serve(lambda event: {})
    secret = api.post("/webhooks", name="hook", url=receiver.url)["secret"]
    api.add_agent(serve(asks_first).url)

    done = decide(api, invoke(api, "private"), "approve")
    report(api, run(error="private"))
    report(api, run(error="private"))

    sent = deliveries(api, "hook", 4)
    assert [each["event"] for each in sent] == ["hold.created", "hold.decided", "run.completed", "run.failed"]
    assert (sent[2]["payload"]["data"]["id"], sent[1]["payload"]["data"]["decision"]) == (done["id"], "approve")
    assert all(verified(receiver, secret, index) for index in range(4))
    assert "private" not in json.dumps(receiver.calls)
    assert secret not in json.dumps(api.every("/webhooks"))

    renewed = api.post("/webhooks/hook/secret")["secret"]
    api.post("/webhooks/hook/ping")
    deliveries(api, "hook", 5)
    assert verified(receiver, renewed)["type"] == "ping"
    with pytest.raises(WebhookVerificationError):
        verified(receiver, secret)


def test_a_refusal_is_retried_under_the_same_id(api, serve):
    receiver = serve(lambda event: web.Response(status=500 if len(receiver.calls) == 1 else 204))
    api.post("/webhooks", name="hook", url=receiver.url)
    report(api, run())
    [delivery] = deliveries(api, "hook", 1)
    assert (delivery["attempts"], delivery["last_result"]) == (2, "Answered 204.")
    assert [headers["webhook-id"] for headers in receiver.headers] == [delivery["message_id"]] * 2


def test_a_redirect_is_not_followed_and_attempts_run_out(api, serve, server):
    elsewhere = serve(lambda event: {})
    receiver = serve(lambda event: web.Response(status=307, headers={"Location": elsewhere.url}))
    api.post("/webhooks", name="hook", url=receiver.url)
    report(api, run())
    [delivery] = api.every("/webhooks/hook/deliveries")
    server.sql("UPDATE webhook_deliveries SET attempts = 11, due_at = now() WHERE id = %s", delivery["id"])

    [failed] = eventually(lambda: api.every("/webhooks/hook/deliveries", status="failed"))

    assert (failed["last_result"], elsewhere.calls) == ("Answered 307; redirects are not followed.", [])
    api.patch("/webhooks/hook", url=elsewhere.url)
    api.post(f"/webhooks/hook/deliveries/{delivery['id']}/retry")
    assert deliveries(api, "hook", 1)[0]["payload"] == elsewhere.calls[0]
    api.delete("/webhooks/hook")
    assert api.every("/webhooks") == []


def test_only_admins_see_or_set_webhooks(api, serve):
    member = api.as_role("member")
    member.refused(403, "POST", "/webhooks", {"name": "hook", "url": serve(lambda event: {}).url})
    member.refused(403, "GET", "/webhooks")


def test_experiments_are_told_only_to_those_who_ask(api, serve):
    receiver = serve(lambda event: {})
    api.post("/webhooks", name="usual", url=receiver.url)
    for name in ("finished", "regressed"):
        api.post("/webhooks", name=name, url=receiver.url, events=[f"experiment.{name}"])
    api.add_eval(serve(echo).url, numbered(10))
    api.add_version(serve(lambda call: {"output": "wrong"}).url)

    first, same, worse = api.run(), api.run(), api.run(version=2)

    told = [each["payload"]["data"] for each in deliveries(api, "finished", 3)]
    assert [(data["id"], data["comparison"] and data["comparison"]["verdict"]) for data in told] == [
        (first["id"], None),
        (same["id"], "undecided"),
        (worse["id"], "worse"),
    ]
    [regression] = (each["payload"]["data"] for each in deliveries(api, "regressed", 1))
    assert (regression["eval"], regression["version"], regression["comparison"]["broken"]) == ("answers", 2, 10)
    assert api.every("/webhooks/usual/deliveries") == []
