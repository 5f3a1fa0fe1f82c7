"""How the server gets to an agent or an evaluator on this machine: it calls it, or we open a relay."""

import ipaddress
import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import urlsplit

from shipworthy.client import Client
from shipworthy.evalfile.loading import EvalFile
from shipworthy.hosting.agents import announced, drained, folder_image
from shipworthy.hosting.processes import SECRET_HEADER, AgentProcess

if TYPE_CHECKING:
    from shipworthy.hosting.relay import Relay


@dataclass
class Offer:
    """`url` is where the server is told to call a process, if the user gave that."""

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
            self._relayed = advice["needed"] or not _is_loopback(self.client.http.url)
            self._may_share = advice["may_share"]

    def _only_on_loopback(self) -> bool:
        if self.process:
            return self.url is None and _is_loopback(self.process.url)
        return self.file is not None and _is_loopback(self.file.shape.agent.url or "")

    @cached_property
    def declared(self) -> dict[str, Any]:
        """What the version has from the agent itself, rather than from the file."""
        if self.process:
            return self.process.ready() | {"image": self.process.image}
        if self._relayed and self.file:
            # Every laptop has a 127.0.0.1, so that address cannot tell one person's code from another's.
            agent = self.file.shape.agent
            return {"image": agent.image or folder_image(self.file, agent.url or "", self.reports)}
        return {}

    @contextmanager
    def made(
        self, name: str, *, to_all: bool = False, kind: Literal["agent", "evaluator"] = "agent"
    ) -> Iterator[int | None]:
        """The endpoint's id. A relay takes only the experiments that name it, unless an admin offers it `to_all`."""
        if self._relayed:
            from shipworthy.hosting.relay import Relay, relaying
            from shipworthy.hosting.relay_calls import LocalAgent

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

    def _local(self) -> tuple[str, dict[str, str]]:
        if self.process:
            return self.process.url, {SECRET_HEADER: self.process.secret}
        assert self.file and self.file.shape.agent.url
        return self.file.shape.agent.url, self.file.shape.agent.headers or {}

    def check(self) -> None:
        """Raises once the agent can take no more calls."""
        if self.process and self.process.process.poll() is not None:
            raise self.process.ended()
        if self.relay and self.relay.refusal:
            raise self.relay.refusal

    def describe(self) -> str:
        if self.relay is None:
            return f"hosted at {self.process.url}" if self.process else "registered"
        audience = "" if self.relay.shared else ", for the experiments that name it"
        return f"relayed as endpoint {self.relay.endpoint.result()}{audience}"


def _is_loopback(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
        if host == "localhost" or host.endswith(".localhost"):
            return True
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    return address.is_loopback or address.is_unspecified
