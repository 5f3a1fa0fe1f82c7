"""Telling our own calls of an agent from its production traffic.

An agent that sends traces or reports runs does so while we call it too. Its end users can send it any header or body,
so a run is left out only for something that we issued: a signature, or the id of a run that we were making.
"""

import hmac
import re
import secrets
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from services.core.database import Session, sql
from services.core.secrets import keyed_hash
from services.runs.ids import in_experiment
from services.runs.traces import TraceKey

# A call takes an hour at most. The rest is for work that it leaves behind, and for clocks that differ.
GOOD_FOR = timedelta(hours=3)
_SIGNATURE = re.compile(r"([0-9]{1,12})\.[0-9a-f]{32}(?:\.([\w-]{1,80})\.([0-9]{1,9}))?", re.ASCII)
_ENDS = """
    SELECT id, finished_at, false AS is_experiment FROM production_runs WHERE id = ANY(:runs) AND source = 'invoked'
    UNION ALL SELECT experiment_id, finished_at, true FROM experiment_progress WHERE experiment_id = ANY(:experiments)
"""


class OurCall(NamedTuple):
    """What a span's trace state says of the call that it is part of."""

    # None for a call of an evaluator, or by another server.
    trace: TraceKey | None = None
    # The span id in our `traceparent`. No span has it: those below it are the call's outermost.
    parent: str | None = None


def marking_headers(mode: str, trace: TraceKey | None = None) -> dict[str, str]:
    """The mode and a signature, and the signature again as W3C trace state, which every span below inherits.

    The signature names the attempt, so spans find their run whichever service exports them.
    """
    signature = _signature(int(time.time() + GOOD_FOR.total_seconds()), trace)
    return {
        "traceparent": f"00-{secrets.token_hex(16)}-{_parent_id(signature)}-01",
        "tracestate": f"shipworthy={signature}",
        "Shipworthy-Mode": mode,
        "Shipworthy-Signature": signature,
    }


def _signature(expires: int, trace: TraceKey | None) -> str:
    named = "" if trace is None else f".{trace.id}"
    return f"{expires}.{keyed_hash('our calls', f'{expires}{named}')[:32]}{named}"


def _parent_id(signature: str) -> str:
    return signature.split(".")[1][:16]


def _signed_call(signature: Any, started: float) -> OurCall | None:
    found = _SIGNATURE.fullmatch(signature) if isinstance(signature, str) else None
    if found is None or started > int(found[1]):
        return None
    trace = TraceKey(found[2], int(found[3])) if found[2] else None
    is_ours = hmac.compare_digest(found[0], _signature(int(found[1]), trace))
    return OurCall(trace, _parent_id(found[0])) if is_ours else None


def is_signed(signature: Any, started: float) -> bool:
    """Whether we made it, for work that started at this Unix time. It may reach us much later, after an outage."""
    return _signed_call(signature, started) is not None


def call_of_span(trace_state: str, resource: dict[str, Any], started: float) -> OurCall | None:
    """The call of ours that a span is part of. None for a span of production.

    The SDK's host checks a secret on every call, and says so in its process's resource, which no request can set.
    That flag needs no signature of ours, so a run on a laptop's own server stays out of a shared server's production.
    """
    entries = (entry.strip().partition("=") for entry in trace_state.split(","))
    signatures = [value for key, _, value in entries if key == "shipworthy"]
    unsigned = OurCall() if signatures and resource.get("shipworthy.hosted") == "true" else None
    return next((call for each in signatures if (call := _signed_call(each, started))), unsigned)


async def are_our_runs(db: Session, claims: Sequence[tuple[Any, datetime]]) -> list[bool]:
    """For each `context.run_id`, with the time at which its work started: whether we were making that run then."""
    # An end user may have chosen the claim, so it can be any JSON, or text that Postgres refuses.
    named = [run if isinstance(run, str) and run.isprintable() else "" for run, _ in claims]
    experiments = {run: place[0] for run in named if (place := in_experiment(run))}
    rows = (await sql(db, _ENDS, runs=named, experiments=list(experiments.values()))).all() if any(named) else []
    ends = {(row.id, row.is_experiment): row.finished_at or datetime.now(UTC) for row in rows}
    found = [ends.get((experiments.get(run, run), run in experiments)) for run in named]
    return [end is not None and started <= end + GOOD_FOR for end, (_, started) in zip(found, claims, strict=True)]
