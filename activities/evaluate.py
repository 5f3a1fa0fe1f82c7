"""The evaluation activity: score a pack's outputs as they are committed."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Any

from temporalio import activity

from activities import contracts, late_spans
from activities.contracts import Pack, run_id
from activities.definition import HandOver, define
from activities.runtime import ExperimentRuntime, runtime_of
from scoring.scores import Case
from services.core.database import Session, with_db_retry
from services.core.sizes import parts
from services.experiments import late_usage, limits, run_store
from services.experiments.run_store import SPANS_IN_REPLY, STOP_REASONS, Answered
from services.experiments.run_traces import traces_in
from services.runs import tool_calls, traces
from services.runs.reply_spans import as_evidence, usage_in

ToolCalls = list[dict[str, Any]]
CHUNK = 250
# Outputs that are committed on this worker are announced; those from another are found by looking.
LOOK_EVERY = 0.15
# A short rest lets outputs gather, so that more of them share a read and a commit. It is longer far from the end.
REST = 0.03


@define(contracts.JUDGE)
async def judge(pack: Pack) -> None:
    async with runtime_of(pack.experiment_id) as runtime:
        seqs, announced = range(pack.first, pack.end), asyncio.Event()
        runtime.answer_listeners[seqs] = announced
        try:
            await runtime.while_open(_judge_all(runtime, seqs, announced))
        finally:
            runtime.answer_listeners.pop(seqs, None)


async def _judge_all(runtime: ExperimentRuntime, seqs: range, announced: asyncio.Event) -> None:
    taken: set[int] = set()
    async with asyncio.TaskGroup() as calls:
        while not activity.is_worker_shutdown():
            announced.clear()
            ready, unanswered = await with_db_retry(
                lambda db: run_store.awaiting_scores(db, runtime.experiment.id, seqs)
            )
            fresh = [seq for seq in ready if seq not in taken]
            taken.update(fresh)
            for start in range(0, len(fresh), CHUNK):
                for part in parts((seq, ready[seq]) for seq in fresh[start : start + CHUNK]):
                    await _judge_some(runtime, part, calls)
            if not unanswered:
                break
            await asyncio.sleep(REST if unanswered < CHUNK else LOOK_EVERY)
            with suppress(TimeoutError):
                async with asyncio.timeout(LOOK_EVERY):
                    await announced.wait()
    if activity.is_worker_shutdown():
        raise HandOver


async def _judge_some(runtime: ExperimentRuntime, seqs: list[int], calls: asyncio.TaskGroup) -> None:
    experiment = runtime.experiment

    async def load(db: Session) -> tuple[list[tuple[Answered, ToolCalls]], set[int]]:
        runs = {run_id(experiment.id, run.seq): run for run in await run_store.answered_runs(db, experiment, seqs)}
        made = await tool_calls.calls_of(db, {key: run.attempt for key, run in runs.items()})
        loaded = [(run, made.get(key, [])) for key, run in runs.items()]
        late = await _awaiting_spans(db, runtime, loaded)
        if runtime.evaluators.read_trace:
            await _load_traces(db, runtime, [run for run, _ in loaded if run.seq not in late])
        return loaded, late

    runs, late = await with_db_retry(load)
    if late:
        calls.create_task(_judge_late(runtime, {run.seq: (run, made) for run, made in runs if run.seq in late}, calls))
    await _score(runtime, [(run, made) for run, made in runs if run.seq not in late], calls)


async def _awaiting_spans(db: Session, runtime: ExperimentRuntime, runs: list[tuple[Answered, ToolCalls]]) -> set[int]:
    """The runs that are scored only once their exported spans have had time to come."""
    if runtime.experiment.derived_by == "rescore":
        return set()
    evaluators = runtime.evaluators
    unsent = [(run, made) for run, made in runs if not run.details.get(SPANS_IN_REPLY)]
    wanting = {run.seq for run, _ in unsent if evaluators.read_trace or not run.details.get("usage")}
    if not wanting or await traces.are_expected(db, runtime.experiment.agent_id):
        return wanting
    return {run.seq for run, made in unsent if evaluators.read_trace and evaluators.need_trace(run, made)}


async def _load_traces(db: Session, runtime: ExperimentRuntime, runs: list[Answered]) -> None:
    """Of the runs that wait for none: their spans came in their replies, or long ago, or are not coming."""
    found = await traces_in(db, runtime.experiment, {run.seq: run.attempt for run in runs}) if runs else {}
    for run in runs:
        spans, in_reply = found.get(run.seq, []), run.details.get(SPANS_IN_REPLY)
        calls = late_spans.awaited(run.attempt, run.details.get("transcript", ())).calls
        if in_reply or traces.has_agents_spans(spans):
            run.trace = as_evidence(spans) if traces.is_whole(spans, calls, at_last=True) else []


async def _judge_late(
    runtime: ExperimentRuntime, runs: dict[int, tuple[Answered, ToolCalls]], calls: asyncio.TaskGroup
) -> None:
    awaited = {
        seq: late_spans.awaited(run.attempt, run.details.get("transcript", ())) for seq, (run, _) in runs.items()
    }
    async for found in late_spans.arriving(runtime.experiment, awaited):
        counted = []
        for seq, spans in found.items():
            run = runs[seq][0]
            run.trace = as_evidence(spans)
            if not run.details.get("usage") and (usage := usage_in(spans)):
                run.details["usage"] = usage
                counted.append((run, runtime.setup.prices.cost(usage)))
        if counted:
            await with_db_retry(partial(late_usage.record, experiment=runtime.experiment, runs=counted))
        await _score(runtime, [runs[seq] for seq in found], calls)


async def _score(runtime: ExperimentRuntime, runs: list[tuple[Answered, ToolCalls]], calls: asyncio.TaskGroup) -> None:
    def apply_rules(answered: tuple[Answered, ToolCalls]) -> tuple[Answered, Case]:
        run, case = answered[0], runtime.evaluators.case(*answered)
        runtime.evaluators.apply_rules(run, case)
        return run, case

    async for cases in runtime.rule_thread.map(apply_rules, runs):
        await _finish(runtime, cases, calls)


async def _finish(runtime: ExperimentRuntime, cases: list[tuple[Answered, Case]], calls: asyncio.TaskGroup) -> None:
    """Commits the runs that have all their scores, and starts the calls that the others need."""
    evaluators = runtime.evaluators
    due = [(run, case) for run, case in cases if evaluators.needs_calls(run)]
    await asyncio.gather(
        *[runtime.verdicts.submit(evaluators.verdict(run)) for run, _ in cases if not evaluators.needs_calls(run)]
    )
    for run, case in due:
        await runtime.judge_slots.acquire()
        calls.create_task(_grade(runtime, run, case)).add_done_callback(lambda _: runtime.judge_slots.release())


async def _grade(runtime: ExperimentRuntime, run: Answered, case: Case) -> None:
    if activity.is_worker_shutdown():
        return
    if runtime.stop_reason in limits.OUT_OF_MONEY:
        runtime.evaluators.skip_model_calls(run, case, f"Not judged. {STOP_REASONS[runtime.stop_reason]}")
    usage = await runtime.evaluators.make_calls(run, case)
    await runtime.verdicts.submit(runtime.evaluators.verdict(run, usage))
