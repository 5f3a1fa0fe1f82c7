"""The live version's config, for an agent in production. It keeps working while the server is away."""

from __future__ import annotations

import copy
import hashlib
import json
import logging
import os
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from shipworthy.client import Client
from shipworthy.client.transport import path
from shipworthy.errors import ShipworthyError
from shipworthy.home import default_url, home, home_folder
from shipworthy.sdk.config import Config, merge_config
from shipworthy.sdk.context import context_or_none

TIMEOUT = 2
log = logging.getLogger("shipworthy")


class LiveConfig:
    """`get()` gives the newest config that it has seen, kept on disk across restarts, or else `defaults`."""

    def __init__(
        self,
        agent: str,
        defaults: Mapping[str, Any] | None = None,
        *,
        url: str | None = None,
        token: str | None = None,
        refresh: float = 30,
    ) -> None:
        self._agent = agent
        self._defaults = defaults or {}
        self._url = url or os.environ.get("SHIPWORTHY_URL")
        self._token = token or os.environ.get("SHIPWORTHY_TOKEN")
        self._refresh = refresh
        self._live: dict[str, Any] = {}
        self._asked_at: float | None = None
        self._lock = threading.Lock()

    @property
    def version(self) -> int | None:
        """The version whose config `get()` gives; None while that is the defaults."""
        return self._live.get("version")

    def get(self) -> Config:
        """Only the first call waits for the server. In a run that Shipworthy started, it is that run's config."""
        if (context := context_or_none()) and context.run_id:
            return context.config
        with self._lock:
            if self._asked_at is None:
                self._recall()
                self._ask().join(TIMEOUT)
            elif time.monotonic() - self._asked_at >= self._refresh:
                self._ask()
        return Config.of(copy.deepcopy(merge_config(self._defaults, self._live.get("config", {}))))

    def _ask(self) -> threading.Thread:
        self._asked_at = time.monotonic()
        asking = threading.Thread(target=self._fetch, daemon=True)
        asking.start()
        return asking

    def _fetch(self) -> None:
        try:
            server = Client(self._url or default_url(), self._token, timeout=TIMEOUT).http
            with server.open("GET", path("agents", self._agent, "live")) as response:
                live = _checked(json.load(response))
        except (ShipworthyError, ValueError) as error:
            kept = f"version {self.version}" if self._live else "the defaults"
            log.warning("Cannot fetch the live config of %s, so keeping %s: %s", self._agent, kept, error)
            return
        if live != self._live:
            self._live = live
            self._remember()

    def _file(self) -> Path:
        # The token picks the environment, and two environments can each have an agent of this name.
        identity = json.dumps([self._url, self._token, self._agent]).encode()
        return home() / "live" / hashlib.sha256(identity).hexdigest()

    def _recall(self) -> None:
        with suppress(OSError, ValueError):
            self._live = _checked(json.loads(self._file().read_bytes()))

    def _remember(self) -> None:
        with suppress(OSError):  # A read-only disk only loses the copy for the next start.
            draft = home_folder("live") / f"{os.getpid()}-{threading.get_ident()}"
            draft.write_text(json.dumps(self._live))
            draft.replace(self._file())


def _checked(reply: Any) -> dict[str, Any]:
    if not (isinstance(reply, dict) and "version" in reply and isinstance(reply.get("config"), dict)):
        raise ValueError("the reply is not a version")
    return {"version": reply["version"], "config": reply["config"]}
