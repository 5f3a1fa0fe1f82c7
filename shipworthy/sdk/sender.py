"""Sends reported runs from a thread of its own, through a bounded queue."""

from __future__ import annotations

import atexit
import logging
import os
import sys
import threading
import time
import weakref
from collections import deque

from shipworthy.client import Client
from shipworthy.errors import ApiError

MOST_RUNS, MOST_BYTES = 10_000, 64 * 2**20
BATCH_RUNS, BATCH_BYTES = 500, 4 * 2**20
# Runs that end within this many seconds share a request.
LINGER = 0.5
LONGEST_BACKOFF = 30
TIMEOUT = 30
AT_EXIT = 5
WARN_EVERY = 60
log = logging.getLogger("shipworthy")

_senders: weakref.WeakSet[Sender] = weakref.WeakSet()


class Sender:
    def __init__(self, url: str | None, token: str | None) -> None:
        self._url, self._token = url, token
        self.start_afresh()
        _senders.add(self)

    def start_afresh(self) -> None:
        """Also after a fork: the thread is gone, its lock may be held, and the queue is the parent's to send."""
        self.dropped = 0
        self._queue: deque[bytes] = deque()
        self._bytes = 0
        self._lock = threading.Lock()
        self._idle, self._hurry = threading.Event(), threading.Event()
        self._idle.set()
        self._warned_at = float("-inf")

    def put(self, run: bytes) -> None:
        with self._lock:
            full = len(self._queue) >= MOST_RUNS or self._bytes + len(run) > MOST_BYTES
            if not full:
                if self._idle.is_set():
                    _flush_when_a_pool_worker_ends()
                    threading.Thread(target=self._work, name="shipworthy-reporter", daemon=True).start()
                    self._idle.clear()
                self._queue.append(run)
                self._bytes += len(run)
        if full:
            self.drop(1, "too many are waiting to be sent.")

    def drop(self, count: int, reason: str) -> None:
        with self._lock:
            self.dropped += count
        self._warn(f"Shipworthy has dropped {self.dropped} reported runs; the last because: {reason}")

    def _warn(self, message: str) -> None:
        if time.monotonic() - self._warned_at > WARN_EVERY:
            self._warned_at = time.monotonic()
            log.warning(message)

    def flush(self, timeout: float) -> bool:
        if not self._idle.is_set():
            self._hurry.set()
        return self._idle.wait(timeout)

    def _work(self) -> None:
        """The thread ends when the queue is empty. A batch stays in the queue until the server has answered."""
        delay = LINGER
        while True:
            self._hurry.wait(delay)
            self._hurry.clear()
            if not (batch := self._next_batch()):
                return
            try:
                self._send(batch)
            except Exception as problem:
                self._warn(f"Shipworthy will try again to report runs: {problem}")
                delay = min(max(delay * 2, LINGER), LONGEST_BACKOFF)
                continue
            with self._lock:
                self._bytes -= sum(len(self._queue.popleft()) for _ in batch)
            delay = 0

    def _next_batch(self) -> list[bytes]:
        batch: list[bytes] = []
        size = 0
        with self._lock:
            for run in self._queue:
                if batch and (len(batch) == BATCH_RUNS or size + len(run) > BATCH_BYTES):
                    break
                batch.append(run)
                size += len(run)
            if not batch:
                self._idle.set()
        return batch

    def _send(self, batch: list[bytes]) -> None:
        """Raises if it is worth sending again."""
        http, body = Client(self._url, self._token, timeout=TIMEOUT).http, b'{"runs":[%s]}' % b",".join(batch)
        try:
            with http.open("POST", "/runs", body, {"Content-Type": "application/json"}) as response:
                response.read()
        except ApiError as refusal:
            if refusal.status is None or refusal.status in (408, 429) or refusal.status >= 500:
                raise
            if refusal.status not in (413, 422) or len(batch) == 1:
                return self.drop(len(batch), refusal.detail)
            # One bad run must not take the others with it.
            self._send(batch[: len(batch) // 2])
            self._send(batch[len(batch) // 2 :])
        return None


def _flush_all() -> None:
    deadline = time.monotonic() + AT_EXIT
    if not all([sender.flush(max(0, deadline - time.monotonic())) for sender in list(_senders)]):  # noqa: C419
        log.warning("Shipworthy could not report every run before the process ended.")


def _flush_when_a_pool_worker_ends() -> None:
    """A child of `multiprocessing` ends without running `atexit`."""
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.parent_process() and os.getpid() not in _finalized:
        _finalized.add(os.getpid())
        multiprocessing.util.Finalize(None, _flush_all, exitpriority=0)


def _after_fork() -> None:
    for sender in list(_senders):
        sender.start_afresh()


_finalized: set[int] = set()
atexit.register(_flush_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
