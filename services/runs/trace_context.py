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

# A call takes an hour at most. The rest is for work that it leaves behind, and for clocks that differ.
GOOD_FOR = timedelta(hours=3)
_SIGNATURE = re.compile(r"([0-9]{1,12})\.[0-9a-f]{32}")
_RUN_ID = re.compile(r"(run_[0-9a-f]{32})|([a-z0-9_]{1,40})-run-[0-9]{1,12}")
_ENDS = """
    SELECT id, finished_at FROM production_runs WHERE id = ANY(:ids) AND source = 'invoked'
    UNION ALL SELECT id, finished_at FROM experiments WHERE id = ANY(:ids)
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
    Its mark needs no signature of ours, so a run on a laptop's own server stays out of a shared server's production.
    """
    entries = (entry.strip().partition("=") for entry in trace_state.split(","))
    marks = (value for key, _, value in entries if key == "shipworthy")
    return any(resource.get("shipworthy.hosted") == "true" or is_signed(mark, started) for mark in marks)


async def are_our_runs(db: Session, claims: Sequence[tuple[Any, datetime]]) -> list[bool]:
    """For each `context.run_id`, with the time at which its work started: whether we were making that run then."""
    matches = [_RUN_ID.fullmatch(run_id) if isinstance(run_id, str) else None for run_id, _ in claims]
    ids = [match and (match[1] or match[2]) for match in matches]
    rows = (await sql(db, _ENDS, ids=list(set(filter(None, ids))))).all() if any(ids) else []
    ends = {row.id: row.finished_at or datetime.now(UTC) for row in rows}
    return [each in ends and started <= ends[each] + GOOD_FOR for each, (_, started) in zip(ids, claims, strict=True)]
