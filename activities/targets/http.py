"""An agent in the user's own process, reached over HTTP."""

import asyncio
import base64
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import aiohttp

from activities.retry import Pause, RetryPolicy, TryLater
from activities.targets import hosts
from activities.targets.relay import call_relay
from activities.targets.replies import failed, read_failure, status_in_words
from activities.targets.streams import Received, read_answer
from models import jsontext
from models.agent_contract import REQUEST_ROOTS, AgentRequest, Gateway, filled_address, filled_for_relay
from models.enums import Fault
from models.tables.agents import Agent, AgentVersion
from models.tables.experiments import Experiment
from scoring.errors import Malformed
from scoring.redaction import Redactor
from scoring.templates import Template
from services.agents import endpoints
from services.agents.endpoints import Address
from services.core.database import Session, with_db_retry
from services.core.secrets import redactor, without_secrets
from services.gateway import attempts
from services.runs.answers import Answer
from services.runs.reply_spans import read_trace
from services.runs.trace_context import marking_headers
from services.runs.traces import TraceKey
from shipworthy.clock import Arrivals, Stopwatch

MAX_REPLY_BYTES = 10 * 2**20
CONNECT_SECONDS = 10
BUSY = (429, 503)
# For one address: that address with its placeholders filled, and the body as it reads there.
Prepare = Callable[[Address], tuple[Address, bytes]]


class RelayAway(Exception):
    """The call did not get to the code behind the relay."""


class RelayRefused(RelayAway):
    """The relay was there, and the code behind it was not."""


class _Unreached(TryLater):
    def __init__(self, reason: str, refusers: list[Address]) -> None:
        """`refusers` are the addresses at which we got as far as the code's own port."""
        super().__init__(reason, busy=False)
        self.refusers = refusers

    async def fault(self) -> Fault:
        """Ours, unless the code was down where somebody else runs it, or under a host that is still there."""
        for address in self.refusers:
            if address.host is None or (await hosts.after_failure(address.host, time.monotonic())).alive:
                return "agent"
        return "platform"


NOT_CONNECTED = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, RelayAway)


@cache
def session() -> aiohttp.ClientSession:
    # We drop an idle connection before common servers do. Else a call could meet their close, and look like a crash.
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=1)
    return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())


async def read_body(response: aiohttp.ClientResponse, arrived: Callable[[int], None] = lambda _: None) -> bytes | None:
    """None once it grows past the limit. `arrived` is told its size after each part."""
    parts, size = [], 0
    while part := await response.content.readany():
        parts.append(part)
        size += len(part)
        arrived(size)
        if size > MAX_REPLY_BYTES:
            return None
    return b"".join(parts)


class HttpCode(ABC):
    """Users' code, an agent's or an evaluator's, wherever it can be reached."""

    noun: str
    # The image that a reply must not contradict.
    _image: str | None = None
    # Set for code whose traces are kept.
    _redact: Redactor | None = None

    def __init__(self, seconds: float, patience: RetryPolicy) -> None:
        connect = min(CONNECT_SECONDS, seconds / 2)
        self._timeout = aiohttp.ClientTimeout(sock_connect=connect, ceil_threshold=float("inf"))
        self._seconds = seconds
        self._patience = patience
        self._addresses: list[Address] = []
        self._lookup: asyncio.Task[list[Address]] | None = None

    @abstractmethod
    async def _find(self, db: Session) -> list[Address]: ...

    @abstractmethod
    def _read(self, reply: Received) -> Answer: ...

    async def send(
        self,
        body: bytes | Prepare,
        idempotency_key: str | None = None,
        mode: str = "dataset",
        trace: TraceKey | None = None,
    ) -> Answer:
        try:
            return await self._patience.call(lambda: self._send(body, idempotency_key, mode, trace))
        except TryLater as refusal:
            fault = await refusal.fault() if isinstance(refusal, _Unreached) else "agent"
            return failed("unreachable", f"Gave up waiting: {refusal.reason}", fault)

    async def _send(self, body: bytes | Prepare, key: str | None, mode: str, trace: TraceKey | None) -> Answer:
        """Try each place that runs this code. They are looked up again once none answers, since code can move."""
        # A production call that had to wait must not go to a host that has begun to stop meanwhile.
        if not self._addresses or mode == "production":
            await self._look_up()
        reason, refusers = f"nothing hosts this version of the {self.noun} now.", []
        key, marks = key or secrets.token_hex(16), marking_headers(mode, trace)
        for address in list(self._addresses):
            filled, content = body(address) if callable(body) else (address, body)
            try:
                if address.relay is None:
                    return await self._timed(filled, content, key, marks)
                return await self._relayed(filled, address.relay, content, key, marks)
            except NOT_CONNECTED as problem:
                reason = f"the {self.noun} cannot be reached ({problem})."
                self._addresses = [other for other in self._addresses if other != address]
                if address.relay is None or isinstance(problem, RelayRefused):
                    refusers.append(address)
        raise _Unreached(reason, refusers)

    async def _look_up(self) -> None:
        """Calls that begin together share one query."""
        if self._lookup is None or self._lookup.done():
            self._lookup = asyncio.create_task(with_db_retry(self._find))
        self._addresses = await asyncio.shield(self._lookup)

    async def _relayed(
        self, address: Address, endpoint_id: int, body: bytes, key: str, marks: dict[str, str]
    ) -> Answer:
        reply = await call_relay(endpoint_id, body, key, marks, self._seconds, self._patience.seconds, address.values)
        match reply.outcome:
            case "away":
                raise RelayAway("its relay is not connected")
            case "refused":
                raise RelayRefused("its relay finds nothing listening")
            case "lost":
                return failed("relay_lost", f"The {self.noun}'s relay lost its connection during the call.", "platform")
            case "timeout":
                answer = self._timed_out()
            case "broke":
                answer = failed("connection", f"The call broke off between the relay and the {self.noun}.")
            case "answered":
                self._refuse_if_busy(reply.status, reply.retry_after)
                content = base64.b64decode(reply.body)
                received = Received(reply.status, content, reply.content_type, reply.location, reply.arrivals)
                answer = self._answer(address, marks, received if len(content) <= MAX_REPLY_BYTES else None)
        return _with_duration(answer, reply.seconds, reply.stalled)

    def _timed_out(self) -> Answer:
        return failed("timeout", f"The {self.noun} did not answer within {self._seconds:g} seconds.")

    def _refuse_if_busy(self, status: int, retry_after: str | None) -> None:
        if status in BUSY:
            raise TryLater(f"the {self.noun} answered {status}.", busy=True, retry_after=retry_after)

    async def _timed(self, address: Address, body: bytes, key: str, marks: dict[str, str]) -> Answer:
        began, watch = time.monotonic(), Stopwatch()
        try:
            async with watch.limit(self._seconds):
                answer = await self._post(address, body, key, marks, watch)
        except NOT_CONNECTED:
            raise
        except TimeoutError:
            answer = self._timed_out()
        except (aiohttp.ClientError, ValueError) as problem:
            # Not the exception's own text, which can quote our request's headers.
            answer = failed("connection", f"The call broke off ({type(problem).__name__}).")
            if watch.stalled:
                answer = failed("stalled", "The call broke off, and its worker stood still meanwhile.", "platform")
        seconds, stalled = watch.seconds, watch.stalled
        if address.host is None:
            return _with_duration(answer, seconds, stalled)
        unanswered = answer.failure is not None and answer.failure.code in ("timeout", "connection")
        host = await (hosts.after_failure if unanswered else hosts.after_answer)(address.host, began)
        if unanswered and (host.stalled or not host.alive):
            answer = failed(
                "host_stopped", f"The command that hosted the {self.noun} was stopped or frozen.", "platform"
            )
        # Where the whole machine was frozen, the two stalls are one.
        return _with_duration(answer, max(0, seconds - max(0, host.stalled - stalled)), max(stalled, host.stalled))

    async def _post(self, address: Address, body: bytes, key: str, marks: dict[str, str], watch: Stopwatch) -> Answer:
        headers = {"Content-Type": "application/json", **marks, **address.headers, "Idempotency-Key": key}
        sent = session().post(address.url, data=body, headers=headers, timeout=self._timeout, allow_redirects=False)
        async with sent as response:
            self._refuse_if_busy(response.status, response.headers.get("Retry-After"))
            arrivals = Arrivals()
            content = await read_body(response, lambda size: arrivals.note(size, watch.seconds))
        kind, location = response.headers.get("Content-Type", ""), response.headers.get("Location", "")
        received = None if content is None else Received(response.status, content, kind, location, arrivals)
        return self._answer(address, marks, received)

    def _answer(self, address: Address, marks: dict[str, str], reply: Received | None) -> Answer:
        if reply is None:
            return failed("reply_too_large", f"The reply is larger than {MAX_REPLY_BYTES // 2**20} MB.")
        if 200 <= reply.status < 300:
            answer = self._read(reply)
        else:
            lead = f"The {self.noun} answered {status_in_words(reply.status, reply.location)}"
            answer = read_failure(reply.body, lead, self._image)
        if answer.failure is not None:
            answer.failure.message = without_secrets(answer.failure.message, address.headers.values())
        if self._redact:
            read_trace(answer, self._redact, address.headers.values(), marks["traceparent"].split("-")[2])
        return answer


def _with_duration(answer: Answer, seconds: float, stalled: float) -> Answer:
    answer.duration = seconds
    if answer.time_to_first_token is not None:
        answer.time_to_first_token = min(answer.time_to_first_token, seconds)
    if stalled >= 1:
        answer.notes.append(f"Shipworthy stood still for {stalled:.0f} s of this call. Its duration leaves that out.")
    return answer


class HttpAgent(HttpCode):
    noun = "agent"

    def __init__(
        self, agent: Agent, version: AgentVersion, pause: Pause, experiment: Experiment | None, **_: object
    ) -> None:
        target = version.target
        patience = RetryPolicy(target["patience"], pause, f"agent {agent.id}", agent.requests_per_minute)
        super().__init__(target["timeout"], patience)
        self._version = version
        self._experiment = experiment
        self._redact = redactor(agent.environment_id)
        self._template = None if target["template"] is None else Template(target["template"], REQUEST_ROOTS)
        self._output_path = _output_path(target)
        self._image = version.image if self._output_path is None else None

    async def call(self, request: AgentRequest, idempotency_key: str | None = None) -> Answer:
        """One call of the agent contract. Without `idempotency_key`, every request gets its own."""
        mode = of_eval["mode"] if (of_eval := request["context"]["eval"]) else "production"
        trace = TraceKey(*attempts.read_token(request["context"]["gateway"]["token"]))
        try:
            return await self.send(partial(self._prepare, request), idempotency_key, mode, trace)
        except Malformed as problem:
            return failed("template", f"The request template does not fit this input: {problem.message}", "platform")

    def _prepare(self, request: AgentRequest, address: Address) -> tuple[Address, bytes]:
        if address.relay is None:
            url, headers = filled_address(address.url, address.headers, REQUEST_ROOTS, request)
            address = replace(address, url=url, headers=headers)
        else:
            # A relay's agent finds the gateway at its host.
            gateway = Gateway(url=address.gateway_url, token=request["context"]["gateway"]["token"])
            request = {**request, "context": {**request["context"], "gateway": gateway}}
            wanted = self._version.target.get("relayed_placeholders", {})
            address = replace(address, values=filled_for_relay(wanted, request))
        return address, jsontext.dumps(self._body(request)).encode()

    def _body(self, request: AgentRequest) -> Any:
        if self._template is not None:
            return self._template.fill(request)
        return request if self._output_path is None else request["input"]

    async def _find(self, db: Session) -> list[Address]:
        return await endpoints.addresses_of(db, self._version, self._experiment)

    def _read(self, reply: Received) -> Answer:
        return read_answer(reply, self._version.image, self._output_path)


def _output_path(target: dict[str, Any]) -> list[str] | None:
    if target["template"] is None and target["output_path"] is None:
        return None
    return target["output_path"].split(".") if target["output_path"] else []
