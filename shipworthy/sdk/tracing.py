"""Marks the OpenTelemetry spans of a call that the platform made, so that they never pass for production traffic."""

from __future__ import annotations

import secrets
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any


def marked_as_ours() -> AbstractContextManager[Any]:
    """Every span below a parent inherits its trace state, whichever provider or service makes it."""
    trace = sys.modules.get("opentelemetry.trace")
    if trace is None:
        return nullcontext()
    sampled, state = trace.TraceFlags(trace.TraceFlags.SAMPLED), trace.TraceState([("shipworthy", "run")])
    parent = trace.SpanContext(secrets.randbits(128), secrets.randbits(64), True, sampled, state)
    marked: AbstractContextManager[Any] = trace.use_span(trace.NonRecordingSpan(parent))
    return marked
