"""The tokens and cost that a trace states, each counted once."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from scoring.traces.spans import Span, ancestors, descendants, in_order, without_echoes

Entry = dict[str, Any]


def usage_of(spans: Iterable[Span]) -> list[Entry]:
    """One entry for each call of a model, as an agent would report them. Empty if the trace shows none.

    A call that failed has `failed_calls`, and costs nothing unless it says otherwise. One that worked and states no
    tokens has null for them, which makes the run's cost unknown.
    """
    return list(usage_by_span(spans).values())


def completed(reported: list[Entry], traced: list[Entry]) -> list[Entry]:
    """What an agent reported, and the calls in its trace that it left out.

    A reported call is known in the trace by its tokens. If one is not, it may be the sum of several, or a call that the
    trace lacks. Nothing is added then. The report stands, unless it has no cost, fewer calls and fewer tokens.
    """
    unmatched, left_out = Counter(map(_tokens, reported)), []
    for entry in traced:
        if unmatched[_tokens(entry)]:
            unmatched[_tokens(entry)] -= 1
        else:
            left_out.append(entry)
    if not unmatched.total():
        return reported + left_out
    states_cost = any("cost" in entry for entry in reported)
    return traced if len(traced) > len(reported) and _total(traced) > _total(reported) and not states_cost else reported


def _total(entries: Iterable[Entry]) -> int:
    return sum(count or 0 for entry in entries for count in _tokens(entry))


def usage_by_span(unordered: Iterable[Span]) -> dict[str, Entry]:
    """The same entries, by the id of the span that each is counted on."""
    spans = in_order(unordered)
    using = {span.id: span.usage for span in spans if span.usage}
    stating = [span for span in spans if span.id in using and _is_stated(using[span.id])]
    # Only the innermost counts: an agent's span often repeats the sum of its calls.
    above = ancestors(spans, stating)
    innermost = [span for span in stating if span.id not in above]
    counted = without_echoes(innermost, [_tokens(using[span.id]) for span in innermost])
    silent = _silent(spans, innermost, above)
    costs = _stated_costs(stating)
    entries = {}
    for span in in_order(counted + silent):
        entry = using[span.id]
        if span.error is not None and span.kind in ("model", "embedding"):
            free = {} if _is_stated(entry) else {"input_tokens": 0, "output_tokens": 0, "cost": 0.0}
            entry = entry | free | {"failed_calls": 1}
        elif "cost" not in entry and (cost := costs.get((entry["model"], _tokens(entry)))) is not None:
            entry = entry | {"cost": cost}
        entries[span.id] = entry
    return entries


def _is_stated(entry: Entry) -> bool:
    return entry["input_tokens"] is not None or "cost" in entry


def _tokens(entry: Entry) -> tuple[Any, Any]:
    return entry.get("input_tokens"), entry.get("output_tokens")


def _stated_costs(stating: Sequence[Span]) -> dict[Any, float]:
    """Of two records of one call, the one that is not counted may be the one that states its cost."""
    entries = (span.usage for span in stating if span.usage and "cost" in span.usage)
    return {(entry["model"], _tokens(entry)): entry["cost"] for entry in entries}


def _silent(spans: Sequence[Span], stating: Sequence[Span], above: set[str]) -> list[Span]:
    """The calls that state nothing, and that no span in `stating` speaks for."""
    stated = {span.id for span in stating}
    calls = [span for span in spans if span.usage and span.id not in stated and span.id not in above]
    if not calls:
        return []
    covered = descendants(spans, stating)
    calls = [span for span in calls if span.error is not None or span.id not in covered]
    outer = ancestors(spans, calls)
    calls = [span for span in calls if span.id not in outer and (span.error or not _is_echoed(span, stating))]
    return without_echoes(calls, [span.error is None for span in calls])


def _is_echoed(silent: Span, stating: Sequence[Span]) -> bool:
    """Whether another instrumentor recorded the same call with its tokens: at the same time, with the same answer."""
    return any(
        other.scope != silent.scope
        and other.kind == silent.kind
        and other.start <= silent.end
        and silent.start <= other.end
        and other.output == silent.output
        and _may_be_one_model(other, silent)
        for other in stating
    )


def _may_be_one_model(one: Span, other: Span) -> bool:
    """One instrumentor may add the provider or a date to the name, or give none."""
    first, second = ((span.usage or {}).get("model") or "" for span in (one, other))
    return first in second or second in first
