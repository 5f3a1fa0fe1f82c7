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
from typing import Any

from services.core.database import Session, sql
from services.core.secrets import keyed_hash
from services.runs.ids import in_experiment

# A call takes an hour at most. The rest is for work that it leaves behind, and for clocks that differ.
GOOD_FOR = timedelta(hours=3)
_SIGNATURE = re.compile(r"([0-9]{1,12})\.[0-9a-f]{32}")
_ENDS = """
    SELECT id, finished_at, false AS is_experiment FROM production_runs WHERE id = ANY(:runs) AND source = 'invoked'
    UNION ALL SELECT experiment_id, finished_at, true FROM experiment_progress WHERE experiment_id = ANY(:experiments)
"""


def marking_headers(mode: str) -> dict[str, str]:
    """The mode and a signature, and the signature again as W3C trace state, which every span below inherits."""
    ids, signature = secrets.token_hex(24), _signature(int(time.time() + GOOD_FOR.total_seconds()))
    return {
        "traceparent": f"00-{ids[:32]}-{ids[32:]}-01",
        "tracestate": f"shipworthy={signature}",
        "Shipworthy-Mode": mode,
        "Shipworthy-Signature": signature,
    }


def _signature(expires: int) -> str:
    return f"{expires}.{keyed_hash('our calls', str(expires))[:32]}"


def is_signed(signature: Any, started: float) -> bool:
    """Whether we made it, for work that started at this Unix time. It may reach us much later, after an outage."""
    found = _SIGNATURE.fullmatch(signature) if isinstance(signature, str) else None
    return found is not None and started <= int(found[1]) and hmac.compare_digest(found[0], _signature(int(found[1])))


def span_is_ours(trace_state: str, resource: dict[str, Any], started: float) -> bool:
    """Whether a span is part of one of our calls.

    The SDK's host checks a secret on every call, and says so in its process's resource, which no request can set.
    That flag needs no signature of ours, so a run on a laptop's own server stays out of a shared server's production.
    """
    entries = (entry.strip().partition("=") for entry in trace_state.split(","))
    signatures = (value for key, _, value in entries if key == "shipworthy")
    return any(resource.get("shipworthy.hosted") == "true" or is_signed(each, started) for each in signatures)


async def are_our_runs(db: Session, claims: Sequence[tuple[Any, datetime]]) -> list[bool]:
    """For each `context.run_id`, with the time at which its work started: whether we were making that run then."""
    # An end user may have chosen the claim, so it can be any JSON, or text that Postgres refuses.
    named = [run if isinstance(run, str) and run.isprintable() else "" for run, _ in claims]
    experiments = {run: place[0] for run in named if (place := in_experiment(run))}
    rows = (await sql(db, _ENDS, runs=named, experiments=list(experiments.values()))).all() if any(named) else []
    ends = {(row.id, row.is_experiment): row.finished_at or datetime.now(UTC) for row in rows}
    found = [ends.get((experiments.get(run, run), run in experiments)) for run in named]
    return [end is not None and started <= end + GOOD_FOR for end, (_, started) in zip(found, claims, strict=True)]
