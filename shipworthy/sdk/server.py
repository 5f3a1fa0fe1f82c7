"""Serves an agent or an evaluator over HTTP: a thread for each connection, and one event loop for async code."""

from __future__ import annotations

import asyncio
import hmac
import json
import socket
import socketserver
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from shipworthy.sdk.callers import CallHeaders, with_headers
from shipworthy.sdk.calls import Wait, error_reply, on_hang_up

SECRET_HEADER = "X-Shipworthy-Secret"
_LOOK_EVERY = 0.4
_MOST_HEADERS, _LONGEST_HEADER = 100, 2**16
_STOPPED = json.dumps({"error": "The command that hosted it was stopped.", "host_stopped": True}).encode()
# From a request to the status and body of its reply.
Respond = Callable[[dict[str, Any], Wait], tuple[int, bytes]]


class AgentServer(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 4096

    def __init__(
        self, address: tuple[str, int], respond: Respond, secret: str, loop: asyncio.AbstractEventLoop
    ) -> None:
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        super().__init__(address, _Handler)
        self.respond = respond
        self.secret = secret.encode()
        self.loop = loop
        self._lock = threading.Lock()
        # The calls in flight, each with what to do if its caller hangs up.
        self._unanswered: dict[socket.socket, list[Callable[[], None]]] = {}
        self._stopping = False
        self._looked_at = 0.0

    def take(self, connection: socket.socket, if_hung_up: list[Callable[[], None]]) -> bool:
        """Notes a call as in flight. False if the host is stopping, so that it must not start."""
        with self._lock:
            if not self._stopping:
                self._unanswered[connection] = if_hung_up
            return not self._stopping

    def release(self, connection: socket.socket) -> bool:
        """Notes that a call has ended. False if `abandon_calls` has already answered it."""
        with self._lock:
            _notice_hang_up(connection, self._unanswered.pop(connection, []))
            return not self._stopping

    def service_actions(self) -> None:
        """Runs twice a second or more. A sync function that is stuck never gets to `release`."""
        if time.monotonic() - self._looked_at >= _LOOK_EVERY:
            self._looked_at = time.monotonic()
            with self._lock:
                for connection, if_hung_up in self._unanswered.items():
                    _notice_hang_up(connection, if_hung_up)

    def abandon_calls(self) -> None:
        """Tells each call in flight that the host stopped. A broken connection would count against the agent."""
        with self._lock:
            self._stopping = True
            connections, self._unanswered = self._unanswered, {}
        for connection in connections:
            with suppress(OSError):
                connection.send(_response(500, _STOPPED, close=True), socket.MSG_DONTWAIT)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exc_info()[1], ConnectionError):  # A cancelled run hangs up.
            super().handle_error(request, client_address)


def _has_hung_up(connection: socket.socket) -> bool:
    try:
        return not connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
    except OSError as error:
        return not isinstance(error, BlockingIOError)


def _notice_hang_up(connection: socket.socket, if_hung_up: list[Callable[[], None]]) -> None:
    if if_hung_up and _has_hung_up(connection):
        threading.Thread(target=if_hung_up.pop(), daemon=True).start()


def _response(status: int, body: bytes, *, close: bool) -> bytes:
    head = (
        f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n"
        f"Connection: {'close' if close else 'keep-alive'}\r\n\r\n"
    )
    return head.encode() + body


class _Handler(BaseHTTPRequestHandler):
    server: AgentServer
    raw_requestline: bytes
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def parse_request(self) -> bool:
        """The standard library reads headers as those of an e-mail, which takes a third of a quick call's time."""
        self.requestline = self.raw_requestline.decode("latin-1").strip()
        self.command, self.request_version = self.requestline.partition(" ")[0], self.requestline.rpartition(" ")[2]
        self._fields: dict[str, str] = {}
        for _ in range(_MOST_HEADERS):
            name, colon, value = self.rfile.readline(_LONGEST_HEADER).decode("latin-1").partition(":")
            if not colon:
                break
            self._fields[name.lower()] = value.strip()
        self.close_connection = self.request_version != "HTTP/1.1" or self._fields.get("connection") == "close"
        if name not in ("\r\n", "\n"):
            self.send_error(400)
        return name in ("\r\n", "\n")

    def do_POST(self) -> None:
        if reply := self._reply():
            self.wfile.write(_response(*reply, close=self.close_connection))

    def _reply(self) -> tuple[int, bytes] | None:
        if not hmac.compare_digest(self._fields.get(SECRET_HEADER.lower(), "").encode(), self.server.secret):
            self.close_connection = True
            return error_reply(401, f"Only the platform may call this agent: {SECRET_HEADER} is missing or wrong.")
        try:
            request = json.loads(self.rfile.read(int(self._fields.get("content-length", 0))))
        except ValueError:
            request = None
        if not isinstance(request, dict):
            self.close_connection = True
            return error_reply(400, "The body must be a JSON object, sent with a Content-Length.")
        on_hang_up.set([])
        if not self.server.take(self.connection, on_hang_up.get()):
            self.close_connection = True
            return error_reply(503, "The host is stopping.")
        with with_headers(CallHeaders.among(self._fields.items())):
            reply = self.server.respond(request, self._wait)
        return reply if self.server.release(self.connection) else None

    def _wait(self, work: Awaitable[Any]) -> Any:
        done: Future[tuple[Any, BaseException | None]] = asyncio.run_coroutine_threadsafe(
            _until_hung_up(work, self.connection), self.server.loop
        )
        output, error = done.result()
        if error is not None:
            raise error
        return output

    def log_message(self, *arguments: Any) -> None:
        """The log is for the agent's own output."""


async def _until_hung_up(work: Awaitable[Any], connection: socket.socket) -> tuple[Any, BaseException | None]:
    """Awaits `work`, and cancels it if the caller hangs up.

    Errors come back as values, because a SystemExit that left a task would stop the loop for every run.
    """
    loop = asyncio.get_running_loop()
    task = asyncio.current_task()

    def on_readable() -> None:
        loop.remove_reader(connection)
        if task and _has_hung_up(connection):
            task.cancel()

    loop.add_reader(connection, on_readable)
    try:
        return await work, None
    except BaseException as error:
        return None, error
    finally:
        loop.remove_reader(connection)
