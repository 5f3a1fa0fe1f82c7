"""The trace of any run as people read it: in outline, span by span, and beside the baseline's."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from models.schemas.base import Page, Paging
from models.schemas.experiments import RunView
from models.schemas.traces import (
    AlignedStep,
    SpanEvent,
    SpanView,
    StepDifference,
    TraceComparison,
    TraceStep,
    TraceView,
)
from scoring.text import shorten
from scoring.traces.alignment import GIVEN, Aspect, Difference, Pair, align, in_sequence
from scoring.traces.messages import messages_in
from scoring.traces.spans import Span, as_tree
from scoring.traces.usage import usage_by_span
from scoring.transcripts import text_of
from services.agents.prices import Prices
from services.core.caller import Caller
from services.core.errors import Invalid, NotFound
from services.experiments import results
from services.experiments.run_traces import trace_of
from services.experiments.search import Search, side_by_side
from services.production import runs
from services.runs.answers import tokens
from services.runs.ids import in_experiment

GIST_LENGTH = 120
_SHARED = ("id", "parent", "name", "kind", "error", "answered_by", "evaluator")
_WORDS: dict[Aspect, str] = {
    "added": "was called here, and not in the baseline",
    "removed": "was called in the baseline, and not here",
    "model": "called another model",
    "instructions": "was given other instructions",
    "input": "was given other input",
    "parameters": "was given other parameters",
    "error": "failed in another way",
    "tool_calls": "asked for other tool calls",
    "documents": "found other documents",
    "output": "gave another output",
}


def _moment(nanoseconds: int) -> datetime:
    return datetime.fromtimestamp(nanoseconds / 1e9, UTC)


def span_view(span: Span) -> SpanView:
    events = [
        SpanEvent(name=each["name"], at=_moment(each["time"]), attributes=each["attributes"]) for each in span.events
    ]
    derived = {"events": events, "started_at": _moment(span.start), "duration": _seconds(span)}
    return SpanView.model_validate(vars(span) | derived)


def _seconds(span: Span) -> float:
    return (span.end - span.start) / 1e9


async def list_spans(caller: Caller, run: str, paging: Paging) -> Page[SpanView]:
    spans, first = await trace_of(caller, run), paging.cursor or 0
    end = first + paging.limit
    return Page(items=[span_view(span) for span in spans[first:end]], next=str(end) if end < len(spans) else None)


async def read_span(caller: Caller, run: str, span_id: str) -> SpanView:
    span = next((span for span in await trace_of(caller, run) if span.id == span_id), None)
    if span is None:
        raise NotFound(f"The trace of {run} has no span {span_id!r}.")
    return span_view(span)


@dataclass(frozen=True)
class Trace:
    spans: list[Span]
    view: TraceView

    def step(self, span_id: str | None) -> tuple[SpanView, TraceStep] | None:
        """One span in full, and its line in the outline."""
        shown = (span_view(span) for span in self.spans if span.id == span_id)
        return next(zip(shown, (step for step in self.view.steps if step.id == span_id), strict=False), None)


async def read_trace(caller: Caller, run: str) -> Trace:
    spans = await trace_of(caller, run)
    return Trace(spans, outline(run, spans, await runs.prices_of(caller.db, caller.environment_id)))


def outline(run: str, spans: Sequence[Span], prices: Prices) -> TraceView:
    own, judges = ([span for span in spans if (span.evaluator is None) == is_own] for is_own in (True, False))
    usage: dict[str, Any] = {key: entry | {"cost": prices.cost([entry])} for key, entry in usage_by_span(own).items()}
    of_judges: dict[str, Any] = {
        span.id: span.usage | {"cost": prices.cost([span.usage])} for span in judges if span.usage
    }
    began, entries = min((span.start for span in own or judges), default=0), list(usage.values())
    return TraceView(
        run=run,
        duration=(max((span.end for span in own), default=began) - began) / 1e9,
        input_tokens=tokens(entries, "input_tokens"),
        output_tokens=tokens(entries, "output_tokens"),
        cost=runs.cost_of(entries),
        steps=[
            TraceStep(
                **{name: getattr(span, name) for name in _SHARED},
                **(usage.get(span.id) or of_judges.get(span.id) or {}),
                depth=depth,
                offset=(span.start - began) / 1e9,
                duration=_seconds(span),
                gist=shorten(" ".join(_gist(span)[: 2 * GIST_LENGTH].split()), GIST_LENGTH),
            )
            for span, depth in as_tree(own) + as_tree(judges)
        ],
    )


def _gist(span: Span) -> str:
    if span.error is not None:
        return span.error
    if span.documents:
        return f"{len(span.documents):,} document{'s' * (len(span.documents) != 1)}"
    if span.tool_calls:
        return "calls " + ", ".join(call["name"] for call in span.tool_calls)
    if span.kind in ("agent", "step") and isinstance(span.output, dict | list):
        # Often a framework's whole state, whose start says nothing.
        return text_of(messages[-1]["content"]) if (messages := messages_in(span.output)) else ""
    return text_of(span.output)


def telling_run(repeats: Sequence[RunView]) -> RunView:
    """Of an item's runs, the first that failed or else fell short in another way; else the first of all."""
    shortfalls = ("failed", "error", "asked", "incomplete")
    return next((run for outcome in shortfalls for run in repeats if run.outcome == outcome), repeats[0])


def counterpart(baseline_runs: Sequence[RunView], outcome: str | None) -> RunView:
    """The baseline's run to set beside one with this outcome: where it can, one that went the other way."""
    if outcome == "passed":
        return telling_run(baseline_runs)
    return next((run for run in baseline_runs if run.outcome == "passed"), baseline_runs[0])


async def baseline_run(caller: Caller, run: str, other: str | None = None) -> str:
    """The run to compare with. `other` may name a run, or an experiment in place of the baseline."""
    if other is not None and (in_experiment(other) or other.startswith(runs.PREFIX)):
        return other
    if (place := in_experiment(run)) is None:
        raise Invalid("A production run has no baseline; name the run to compare it with.", "with")
    found = await results.find_run(caller, *place)
    item, search = found.row.item_id, Search(baseline_id=other)
    pairs = (await side_by_side(caller, found.experiment, Paging(1, item), search)).items
    if not pairs or pairs[0].item_id != item or not pairs[0].baseline_runs:
        raise NotFound(f"The baseline has no run of item {item} on this server.")
    return counterpart(pairs[0].baseline_runs, found.row.outcome).id


@dataclass(frozen=True)
class ComparedTraces:
    pairs: list[Pair]
    view: TraceComparison

    def differences_at(self, row: int) -> list[StepDifference]:
        return [_described(self.pairs, row, each) for each in self.pairs[row].differences]


def compare(baseline: Trace, trace: Trace) -> ComparedTraces:
    has_old, has_new = (any(span.evaluator is None for span in each.spans) for each in (baseline, trace))
    pairs = align(baseline.spans, trace.spans) if has_old and has_new else []
    old, new = ({step.id: step for step in each.view.steps} for each in (baseline, trace))
    rows = [
        AlignedStep(
            baseline=old[pair.before.id] if pair.before else None,
            step=new[pair.after.id] if pair.after else None,
            differs=[each.aspect for each in pair.differences],
        )
        for pair in pairs
    ]
    found = list(in_sequence(pairs))
    first = _described(pairs, *found[0]) if found else None
    done = next((each for each in found if each[1].aspect not in GIVEN), None)
    missing = "This run has no trace." if not has_new else "The baseline's run has no trace."
    view = TraceComparison(
        run=trace.view.run,
        baseline_run=baseline.view.run,
        message=first.message
        if first
        else "Both runs took the same steps, with the same results."
        if pairs
        else missing,
        first_difference=first,
        first_effect=_described(pairs, *done) if done and done is not found[0] else None,
        rows=rows,
    )
    return ComparedTraces(pairs, view)


async def compare_runs(caller: Caller, run: str, other: str | None = None) -> ComparedTraces:
    trace = await read_trace(caller, run)
    return compare(await read_trace(caller, await baseline_run(caller, run, other)), trace)


def _described(pairs: Sequence[Pair], row: int, difference: Difference) -> StepDifference:
    words = _WORDS[difference.aspect]
    if difference.aspect == "error" and None in (difference.before, difference.after):
        words = "failed, which it did not in the baseline" if difference.after else "failed only in the baseline"
    message = f"Step {row + 1}, {shorten(pairs[row].name, 80)}, {words}."
    return StepDifference(**vars(difference), row=row, message=message)
