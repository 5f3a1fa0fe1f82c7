"""Carries a run's context into the threads that the agent starts. Python does so only for asyncio."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from shipworthy.sdk.context import running


def carry_context_into_threads() -> None:
    """For the host's own process only: it wraps `Thread.start` and `ThreadPoolExecutor.submit`."""
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    def start_in_context(thread: Any) -> None:
        if running.get() is not None:
            thread.run = _in_context(thread.run)
        start(thread)

    def submit_in_context(pool: ThreadPoolExecutor, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        # A pool's threads outlive the run that started them, so each job brings its own context.
        return submit(pool, _in_context(function), *args, **kwargs)

    threading.Thread.start = start_in_context  # type: ignore[method-assign,assignment]
    ThreadPoolExecutor.submit = submit_in_context  # type: ignore[method-assign,assignment]


def _in_context(function: Callable[..., Any]) -> Callable[..., Any]:
    context = running.get()

    def call(*args: Any, **kwargs: Any) -> Any:
        token = running.set(context)
        try:
            return function(*args, **kwargs)
        finally:
            running.reset(token)

    return call
