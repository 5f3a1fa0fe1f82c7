"""What a request may cost before its sender is known, and how long it may take to arrive."""

import asyncio
import json
import socket
from contextlib import ExitStack, closing, contextmanager
from urllib.parse import urlsplit

import pytest
import uvicorn
from uvicorn.server import ServerState

from api import bodies
from api.bodies import MAX_BODY_BYTES, SMALL_BODY_BYTES, BoundedRequest, ImpatientProtocol
from services.core.errors import TooLarge, TooSlow
from tests.api.routes import RULES


@contextmanager
def begun(api, method, path, length, token=None):
    """A connection on which the head of a request has been sent, and none of its body."""
    address = urlsplit(api.url)
    headers = {"Host": "x", "Content-Type": "application/json", "Content-Length": length, "X-Requested-With": "test"}
    headers |= {"Authorization": f"Bearer {token}", "Idempotency-Key": "k"} if token else {}
    head = f"{method} /api/v1{path} HTTP/1.1\r\n" + "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    with socket.create_connection((address.hostname, address.port), timeout=15) as link:
        link.sendall(f"{head}\r\n".encode())
        yield link


def status_of(*request):
    with begun(*request) as link:
        return int(link.recv(12).split()[1])


def test_no_route_waits_for_a_large_body_from_a_stranger(api):
    writes = {route: rule for route, rule in RULES.items() if route[0] != "GET"}

    found = {
        (method, path): status_of(api, method, path.replace("{", "").replace("}", ""), SMALL_BODY_BYTES + 1)
        for method, path in writes
    }

    assert found == {route: 413 if rule in ("anyone", "cookie") else 401 for route, rule in writes.items()}


def test_a_body_that_has_not_come_is_refused_by_its_head(api):
    assert status_of(api, "POST", "/datasets", 10) == 401
    assert status_of(api, "POST", "/datasets", 10, "sw_wrong") == 401
    assert status_of(api, "POST", "/datasets", MAX_BODY_BYTES, api.as_role("viewer").token) == 403
    assert status_of(api, "POST", "/datasets", MAX_BODY_BYTES + 1, api.token) == 413
    assert status_of(api, "POST", "/traces", MAX_BODY_BYTES + 1, api.token) == 413


def test_a_body_that_comes_late_is_taken_and_holds_no_connection(api):
    body = json.dumps({"name": "late"}).encode()
    with ExitStack() as stack:
        for _ in range(25):
            stack.enter_context(begun(api, "POST", "/experiments/none/cancel", 10, api.token))
        link = stack.enter_context(begun(api, "POST", "/datasets", len(body), api.token))
        assert api.ok("GET", "/datasets", timeout=15)["items"] == []

        link.sendall(body)

        assert link.recv(12).split()[1] == b"201"


def read(parts, pause=0):
    """A body in chunks, which never ends."""

    async def receive():
        await asyncio.sleep(pause if parts else 60)
        return {"type": "http.request", "body": parts.pop(), "more_body": True}

    scope = {"type": "http", "headers": [(b"transfer-encoding", b"chunked")]}
    asyncio.run(BoundedRequest(scope, receive).read_after(None))


def test_a_body_in_chunks_is_cut_off_at_its_limits(monkeypatch):
    monkeypatch.setattr(bodies, "PATIENCE_SECONDS", 0.05)
    trickle, flood = [b" "] * 1000, [b" " * SMALL_BODY_BYTES] * 5

    with pytest.raises(TooSlow):
        read([b"{"])
    with pytest.raises(TooSlow):
        read(trickle, pause=0.01)
    with pytest.raises(TooLarge, match="64 kB"):
        read(flood)
    assert len(trickle) > 990
    assert len(flood) == 3


@pytest.mark.parametrize(
    ("sent", "answer"),
    [
        (b"", b""),
        (b"GET / HTTP/1.1\r\nHost", b""),
        (b"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{", b"HTTP/1.1 401"),
        (b"GET / HTTP/1.1\r\nHost: " + b"x" * 1001, b"HTTP/1.1 400"),
    ],
    ids=["silent", "half a head", "a refused body", "a long head"],
)
def test_a_connection_that_brings_no_whole_request_is_closed(monkeypatch, sent, answer):
    monkeypatch.setattr(bodies, "PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr(bodies, "MAX_HEAD_BYTES", 1000)

    async def refuse(scope, receive, send):
        await asyncio.sleep(0.15)  # A reply may take longer than a head.
        await send({"type": "http.response.start", "status": 401})
        await send({"type": "http.response.body"})

    async def all_that_comes_back():
        ours, theirs = socket.socketpair()
        ours.sendall(sent)
        protocol = ImpatientProtocol(uvicorn.Config(refuse, log_config=None, timeout_keep_alive=60), ServerState(), {})
        await asyncio.get_running_loop().connect_accepted_socket(lambda: protocol, theirs)
        reader, writer = await asyncio.open_connection(sock=ours)
        with closing(writer):
            return await asyncio.wait_for(reader.read(), 15)

    assert asyncio.run(all_that_comes_back())[:12] == answer
