"""A request that is sent twice acts once."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

from aiohttp import web

from api.routes import IdempotencyKey
from shipworthy import Client
from shipworthy.client.transport import Transport
from shipworthy.errors import ApiError
from tests.api.routes import routes
from tests.support.api import etag, numbered
from tests.support.server import eventually
from tests.support.stand_ins import echo

KEY = {"Idempotency-Key": "once"}
ITEMS = "/datasets/cases/items"


def at_once(count, work):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda _: work(), range(count)))


def test_every_route_that_writes_honours_the_key():
    """But for signing in, which has no caller yet, and the gateway, whose journal runs no tool twice."""
    writing = {route: each for route, each in routes().items() if route[0] != "GET"}
    without = {
        path.split("/")[1]
        for (_, path), each in writing.items()
        if not each.stores_reply and IdempotencyKey not in each.endpoint.__annotations__.values()
    }
    assert without == {"session", "gateway"}


def test_items_that_are_sent_many_times_at_once_are_added_once(api):
    api.add_dataset([])

    replies = at_once(6, lambda: api.send("POST", ITEMS, {"items": numbered(2)}, headers=KEY))

    assert [(reply.status_code, reply.json()) for reply in replies] == [(201, {"ids": [1, 2]})] * 6
    assert sum("Idempotent-Replayed" in reply.headers for reply in replies) == 5
    assert len(api.every(ITEMS)) == 2


def test_a_file_is_imported_once_and_a_key_takes_no_other_file(api):
    api.add_dataset([])
    path = "/datasets/cases/import?filename=cases.jsonl"

    replies = at_once(4, lambda: api.ok("POST", path, content='{"input": 1}\n', headers=KEY))

    assert ([reply["added"] for reply in replies], len(api.every(ITEMS))) == ([1] * 4, 1)
    api.refused(409, "POST", path, content='{"input": 2}\n', headers=KEY)
    api.refused(409, "POST", f"{path}&preview=true", content='{"input": 1}\n', headers=KEY)


def test_a_key_is_one_callers_own_and_a_refusal_does_not_use_it_up(api):
    body = {"items": numbered(1)}
    api.refused(404, "POST", ITEMS, body, headers=KEY)
    api.ok("POST", "/datasets", {"name": "cases"}, headers=KEY)

    assert api.ok("POST", ITEMS, body, headers=KEY) == {"ids": [1]}
    assert api.as_role("member").ok("POST", ITEMS, body, headers=KEY) == {"ids": [2]}
    api.refused(409, "POST", ITEMS, {"items": numbered(2)}, headers=KEY)
    api.refused(422, "POST", ITEMS, body, headers={"Idempotency-Key": "k" * 201})


def test_a_save_that_is_sent_again_is_not_taken_for_a_stale_one(api):
    api.add_dataset(numbered(1))
    headers = KEY | {"If-Match": etag(api, f"{ITEMS}/1")}

    first, second = (api.send("PATCH", f"{ITEMS}/1", {"expected": "new"}, headers=headers) for _ in range(2))

    assert (second.status_code, second.json(), second.headers["ETag"]) == (200, first.json(), first.headers["ETag"])
    assert [api.send("DELETE", f"{ITEMS}/1", headers=KEY).status_code for _ in range(2)] == [204, 204]


def test_a_reply_with_a_secret_is_not_stored_in_clear_and_keys_expire(server, api):
    def issue():
        return api.ok("POST", "/tokens", {"name": "ci", "role": "member"}, headers=KEY)["token"]

    token = issue()
    assert issue() == token
    assert not server.tables_holding(token)
    assert not server.tables_holding(token.encode().hex())

    server.sql("UPDATE idempotent_requests SET created_at = now() - interval '25 hours'")
    server.temporal(lambda client: client.get_schedule_handle("purge-tool-calls").trigger())

    eventually(lambda: not server.sql("SELECT 1 FROM idempotent_requests WHERE created_at < now() - interval '1 day'"))
    assert issue() != token


def test_the_client_sends_a_write_again_when_its_reply_was_lost(api, tmp_path, monkeypatch):
    api.add_dataset([])
    (tmp_path / "cases.jsonl").write_text('{"input": 1}\n')
    attempts, really_open = [], Transport.open

    def losing_every_other_reply(*request, **query):
        attempts.append(request)
        if len(attempts) % 2:
            with really_open(*request, **query):
                raise ApiError("The reply was lost.")
        return really_open(*request, **query)

    monkeypatch.setattr(Transport, "open", losing_every_other_reply)
    client = Client(api.url, api.token)

    assert client.datasets.add_items("cases", numbered(1)) == [1]
    assert client.datasets.import_file("cases", tmp_path / "cases.jsonl")["added"] == 1
    assert (len(attempts), len(api.every(ITEMS))) == (4, 2)


def test_what_is_missing_is_retried_once_whoever_asks(api, serve):
    agent, answer = serve(lambda _: web.Response(status=503)), threading.Event()
    api.add_eval(agent.url, numbered(3), version={"target": {"patience": 0}})
    path = f"/experiments/{api.run()['id']}/retry"

    async def when_told(call):
        await asyncio.to_thread(answer.wait, 60)
        return echo(call)

    agent.behave, agent.calls = when_told, []

    [retry] = set(at_once(4, lambda: api.post(path)["id"]))
    answer.set()

    assert api.wait(retry)["summary"]["items_passed"] == 3
    assert api.refused(409, "POST", path)["retried_as"] == retry
    assert len(agent.calls) == 3
