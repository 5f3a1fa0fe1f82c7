"""The live version's config, or a rollout's, for an agent in production. It keeps working while the server is away."""

from __future__ import annotations

import copy
import hashlib
import json
import logging
import os
import random
import threading
import time
import weakref
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from shipworthy.client import Client
from shipworthy.client.transport import path
from shipworthy.errors import ShipworthyError
from shipworthy.home import default_url, home, home_folder
from shipworthy.sdk.config import Config, merge_config
from shipworthy.sdk.context import Served, context_or_none, reported_run, served_last

TIMEOUT = 2
# During a rollout it asks at least this often, in seconds, so that a canary that is taken out soon serves nobody.
ROLLOUT_REFRESH = 5
# After this many seconds without an answer, nothing may be guarding the canary, and everyone gets the live version.
ROLLOUT_LAPSES = 60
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
        self._rollout: dict[str, Any] | None = None
        self._asked_at: float | None = None
        self._answered_at = 0.0
        self._follower: threading.Thread | None = None
        self._lock = threading.Lock()

    @property
    def version(self) -> int | None:
        """The live version; None while `get()` gives the defaults. In a rollout, see each config's own `version`."""
        return self._live.get("version")

    def get(self, *, user: Any = None, session: Any = None) -> Config:
        """Only the first call waits for the server. In a run that Shipworthy started, it is that run's config.

        During a rollout a `user`, or else a `session`, stays on one version. Inside a reported run they default to
        that run's, and the run carries the version.
        """
        if (context := context_or_none()) and context.run_id:
            return context.config
        with self._lock:
            if self._asked_at is None:
                self._recall()
                self._ask().join(TIMEOUT)
            elif time.monotonic() - self._asked_at >= self._refresh:
                self._ask()
            self._follow_rollout()
        chosen = self._choose(*(None if each is None else str(each) for each in (user, session)))
        config = Config.of(copy.deepcopy(merge_config(self._defaults, chosen.get("config", {}))))
        config.version = chosen.get("version")
        return config

    def _choose(self, user: str | None, session: str | None) -> dict[str, Any]:
        run = reported_run.get()
        if run is not None and run.agent != self._agent:
            run = None
        if run is not None and run.release is not None:
            return run.release  # One run stays on one version, whatever changes meanwhile.
        if run is not None:
            user, session = user or run.user, session or run.session
        rollout, chosen = self._current_rollout(), self._live
        # With no key and no run, the caller may be keeping this config for good, and would not see a canary taken out.
        key = user or session or (run and str(random.random()))
        if rollout and key and in_share(rollout["id"], key, rollout["share"]):
            chosen = rollout
        served = Served(self._agent, user, session, chosen, in_rollout=rollout is not None)
        if run is None:
            served_last.set(served)
        else:
            vars(run).update(vars(served))
        return chosen

    def _current_rollout(self) -> dict[str, Any] | None:
        return self._rollout if time.monotonic() - self._answered_at < ROLLOUT_LAPSES else None

    def _follow_rollout(self) -> None:
        """Also while no `get()` comes, or the next one would rest on old news."""
        if self._current_rollout() and not (self._follower and self._follower.is_alive()):
            self._follower = threading.Thread(target=_follow, args=(weakref.ref(self),), daemon=True)
            self._follower.start()

    def _ask(self) -> threading.Thread:
        self._asked_at = time.monotonic()
        asking = threading.Thread(target=self._fetch, daemon=True)
        asking.start()
        return asking

    def _fetch(self) -> None:
        try:
            server = Client(self._url or default_url(), self._token, timeout=TIMEOUT).http
            with server.open("GET", path("agents", self._agent, "live")) as response:
                reply = json.load(response)
            live = _checked(reply)
        except (ShipworthyError, ValueError) as error:
            kept = f"version {self.version}" if self._live else "the defaults"
            log.warning("Cannot fetch the live config of %s, so keeping %s: %s", self._agent, kept, error)
            return
        is_new, self._live = live != self._live, live
        self._rollout, self._answered_at = reply.get("rollout"), time.monotonic()
        if is_new:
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


def _follow(reference: weakref.ref[LiveConfig]) -> None:
    """Until the rollout is over, or nobody holds the `LiveConfig`."""
    while True:
        time.sleep(ROLLOUT_REFRESH)
        if (live := reference()) is None or not live._current_rollout():
            return
        live._fetch()
        del live


def in_share(rollout_id: str, key: str, share: float) -> bool:
    """Whether this user or session gets the candidate. The server splits invoked runs in the same way."""
    digest = hashlib.sha256(f"{rollout_id}:{key}".encode(errors="replace")).digest()
    return int.from_bytes(digest[:8], "big") < share * 2**64


def _checked(reply: Any) -> dict[str, Any]:
    if not (isinstance(reply, dict) and "version" in reply and isinstance(reply.get("config"), dict)):
        raise ValueError("the reply is not a version")
    return {"version": reply["version"], "config": reply["config"]}
