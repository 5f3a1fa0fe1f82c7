"""Marks the OpenTelemetry spans of a call that the platform made, so that they never pass for production traffic."""

from __future__ import annotations

import os
import secrets
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from shipworthy.sdk.callers import call_headers


def mark_resource() -> None:
    """For the host's own process only. A server that did not sign its calls then still believes their mark."""
    given = os.environ.get("OTEL_RESOURCE_ATTRIBUTES")
    os.environ["OTEL_RESOURCE_ATTRIBUTES"] = ",".join(filter(None, (given, "shipworthy.hosted=true")))


def marked_as_ours() -> AbstractContextManager[Any]:
    """Every span below a parent inherits its trace state, whichever provider or service makes it."""
    trace = sys.modules.get("opentelemetry.trace")
    if trace is None:
        return nullcontext()
    sampled = trace.TraceFlags(trace.TraceFlags.SAMPLED)
    state = trace.TraceState([("shipworthy", call_headers().signature or "unsigned")])
    parent = trace.SpanContext(secrets.randbits(128), secrets.randbits(64), True, sampled, state)
    marked: AbstractContextManager[Any] = trace.use_span(trace.NonRecordingSpan(parent))
    return marked
