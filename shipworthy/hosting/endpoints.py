"""How the server reaches an agent or an evaluator on this machine: at a registered address, or through a relay."""

import socket
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from shipworthy.client import Client
from shipworthy.client.agents import Agents
from shipworthy.client.evals import Evaluators
from shipworthy.clock import TICK_SECONDS, Stopwatch
from shipworthy.errors import ApiError
from shipworthy.evalfile.loader import EvalFile
from shipworthy.hosting.agents import folder_image
from shipworthy.hosting.processes import SECRET_HEADER, AgentProcess
from shipworthy.proxy import is_loopback

if TYPE_CHECKING:
    from shipworthy.hosting.relay import Relay
TTL_SECONDS = 30
RENEW_SECONDS = 1
# How long we stay after the agent has crashed, for the server to see that it was not we who went.
CRASH_SECONDS = 1


@dataclass
class Registration:
    """Makes a local agent or evaluator reachable. `url` is its address as the server sees it, if the user gave one."""

    client: Client
    process: AgentProcess | None
    file: EvalFile | None = None
    reports: Iterable[Path] = ()
    url: str | None = None
    relay: "Relay | None" = None

    def __post_init__(self) -> None:
        self._relayed = self._may_share = False
        if self._only_on_loopback():
            # The server compares hostnames, since its own loopback address may lead into a container or a tunnel.
            advice = self.client.http.request("GET", "/relay", hostname=socket.gethostname())
            self._relayed = advice["needed"] or not is_loopback(self.client.http.url)
            self._may_share = advice["may_share"]

    def _only_on_loopback(self) -> bool:
        if self.process:
            return self.url is None and is_loopback(self.process.url)
        return self.file is not None and is_loopback(self.file.spec.agent.url or "")

    @cached_property
    def declared(self) -> dict[str, Any]:
        """The version's fields that come from the agent's code: its image, capabilities, config and tools."""
        if self.process:
            return self.process.ready() | {"image": self.process.image}
        if self._relayed and self.file:
            # Every laptop has a 127.0.0.1, so that address cannot tell one person's code from another's.
            agent = self.file.spec.agent
            return {"image": agent.image or folder_image(self.file, agent.url or "", self.reports)}
        return {}

    @contextmanager
    def open(
        self, name: str, *, to_all: bool = False, kind: Literal["agent", "evaluator"] = "agent"
    ) -> Iterator[int | None]:
        """Keeps it reachable during the block, and gives the endpoint's id.

        A relay takes only the experiments that name it, unless an admin opens it `to_all`.
        """
        if self._relayed:
            from shipworthy.hosting.relay import LocalAgent, Relay, relaying

            image, shared = self.process.image if self.process else self.declared["image"], to_all and self._may_share
            clock = self.process.clock if self.process else None
            self.relay = Relay(self.client.http, name, image, LocalAgent(*self._local(), clock), shared, kind)
            # Only a shared relay gets production calls.
            drain = drained(self.client.agents, name, self.relay.endpoint.result)
            with relaying(self.relay) as endpoint, drain if shared and kind == "agent" else nullcontext():
                yield endpoint
        elif self.process:
            owners = self.client.agents if kind == "agent" else self.client.evaluators
            with announced(owners, name, self.process, self.url) as endpoint:
                yield endpoint
        else:
            yield None

    def hosts(self) -> dict[str, list[int | str]]:
        """By its image, what the server knows it by while it is open. Unlike its id, a URL outlasts a lapse."""
        if self.relay:
            return {self.process.image if self.process else self.declared["image"]: [self.relay.endpoint.result()]}
        return {self.process.image: [self.url or self.process.url]} if self.process else {}

    def _local(self) -> tuple[str, dict[str, str]]:
        if self.process:
            return self.process.url, {SECRET_HEADER: self.process.secret}
        assert self.file and self.file.spec.agent.url
        return self.file.spec.agent.url, self.file.spec.agent.headers or {}

    def check(self) -> None:
        """Raises once the agent can take no more calls."""
        if self.process and self.process.process.poll() is not None:
            raise self.process.ended()
        if self.relay and self.relay.error:
            raise self.relay.error

    def describe(self) -> str:
        if self.relay is None:
            return f"hosted at {self.process.url}" if self.process else "registered"
        audience = "" if self.relay.shared else ", for the experiments that name it"
        return f"relayed as endpoint {self.relay.endpoint.result()}{audience}"


@contextmanager
def announced(owners: Agents | Evaluators, name: str, process: AgentProcess, url: str | None = None) -> Iterator[int]:
    """Registers a process's address with the server, renews it during the block, and gives the endpoint's id.

    The renewals are also how the server tells an agent that broke a call from a host that was killed or frozen.
    """
    done, watch = threading.Event(), Stopwatch(process.clock)

    def announce(stalled: float) -> int:
        headers = {SECRET_HEADER: process.secret}
        return owners.announce(name, process.image, url or process.url, headers, TTL_SECONDS, stalled)["id"]

    def renew() -> None:
        reported = renewed_at = 0.0
        while not done.wait(TICK_SECONDS):
            if process.frozen:
                continue
            process.clock.tick()  # So that a freeze is over, and is reported in one piece.
            stalled = watch.stalled - reported if watch.stalled - reported > TICK_SECONDS else 0
            if stalled or process.process.poll() is not None or watch.seconds - renewed_at > RENEW_SECONDS:
                with suppress(ApiError):  # The server may be restarting.
                    endpoints.append(announce(stalled))
                    reported += stalled
                renewed_at = watch.seconds

    # After a long freeze, the endpoint has lapsed and comes back under another id.
    endpoints = deque([announce(0)], maxlen=1)
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        with drained(owners, name, lambda: endpoints[0]) if isinstance(owners, Agents) else nullcontext():
            yield endpoints[0]
    finally:
        if process.process.poll() is not None:
            time.sleep(CRASH_SECONDS)
        done.set()
        renewer.join(1)
        with suppress(ApiError):
            owners.withdraw(name, endpoints[0])


@contextmanager
def drained(agents: Agents, name: str, endpoint: Callable[[], int]) -> Iterator[None]:
    """After the block, takes no more calls and lets those of production finish. Another Ctrl-C ends the wait."""
    try:
        yield
    finally:
        with suppress(ApiError):  # With the server gone, so are its calls.
            if calls := agents.drain(name, endpoint()):
                print(
                    f"Waiting for production calls to finish ({calls}). Press Ctrl-C to stop at once.", file=sys.stderr
                )
                while agents.drain(name, endpoint(), wait=30):
                    pass
