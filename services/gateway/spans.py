"""Spans that an agent posts to the gateway, because it cannot put them in a reply any more."""

import asyncio
from typing import Any

from models.tables.base import now
from services.core.database import Session
from services.core.errors import Invalid
from services.core.secrets import redactor
from services.gateway import attempts
from services.runs import traces
from services.runs.answers import Answer
from services.runs.reply_spans import read_trace
from services.runs.trace_context import are_our_runs


async def add_to_trace(db: Session, token: str, sent: Any) -> None:
    """The token's attempt may be over, as it is after a time-out. The spans go to that attempt's trace alone."""
    key = traces.TraceKey(*attempts.read_token(token))
    owner = (await traces.owners_of(db, [key.run_id])).get(key.run_id)
    if owner is None or not all(await are_our_runs(db, [(key.run_id, now())])):
        raise attempts.Over
    answer = Answer(sent_spans=sent)
    await asyncio.to_thread(read_trace, answer, redactor(owner.environment_id), ())
    if answer.spans is None:
        raise Invalid(" ".join(answer.notes), "spans")
    await traces.store(db, owner.environment_id, {key: traces.encoded(answer.spans)})
