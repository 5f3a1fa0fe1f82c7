"""Waiting for the spans of an experiment's runs, which an exporter sends some time after the reply."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from models.tables.experiments import Experiment
from scoring.traces.spans import Span
from scoring.transcripts import Step
from services.core.database import with_db_retry
from services.experiments.run_traces import traces_in
from services.runs import traces
from services.runs.answers import Answer
from services.runs.reply_spans import usage_in

LOOK_EVERY = 0.2


class Awaited(NamedTuple):
    attempt: int
    # How many times the agent was called in that attempt.
    calls: int


def awaited(attempt: int, transcript: Sequence[Step]) -> Awaited:
    return Awaited(attempt, max(1, sum(step["role"] == "user" for step in transcript)))


async def add_usage(experiment: Experiment, seq: int, attempt: int, answer: Answer) -> None:
    """Gives an answer that has no usage that of its exported spans, if the agent is known to send any."""
    if answer.usage or answer.spans is not None or answer.duration is None:
        return
    if await with_db_retry(partial(traces.are_expected, agent_id=experiment.agent_id)):
        async for found in arriving(experiment, {seq: awaited(attempt, answer.transcript)}):
            answer.usage = usage_in(found[seq])


async def arriving(experiment: Experiment, runs: Mapping[int, Awaited]) -> AsyncIterator[dict[int, list[Span]]]:
    """Gives each run once, by its `seq`: with its spans as soon as they are whole, or with none when time is up."""
    waiting, deadline, heard = dict(runs), time.monotonic() + traces.WAIT_SECONDS, False
    while waiting:
        is_last = time.monotonic() >= deadline
        attempts = {seq: run.attempt for seq, run in waiting.items()}
        found = await with_db_retry(partial(traces_in, experiment=experiment, attempts=attempts))
        heard |= any(map(traces.has_agents_spans, found.values()))
        whole = {
            seq: spans for seq, spans in found.items() if traces.is_whole(spans, waiting[seq].calls, at_last=is_last)
        }
        if is_last and not heard:
            await with_db_retry(partial(traces.expect_no_more, agent_id=experiment.agent_id))
        if ready := {seq: whole.get(seq, []) for seq in waiting if is_last or seq in whole}:
            yield ready
        if waiting := {seq: run for seq, run in waiting.items() if seq not in ready}:
            await asyncio.sleep(LOOK_EVERY)
