"""Replies cut down to what a coding agent needs, and to a size that leaves room in its context."""

import json
from collections.abc import Mapping
from typing import Any

MOST_CHARACTERS = 20_000
PAGE = 10
# Of a trace. So many fit without their list being cut, which would make the next offset skip some.
STEPS = 20
# The longest text and the longest list, tried in turn. No list is cut below a page, whose cursor would skip the rest.
_ALLOWANCES = ((MOST_CHARACTERS, 200), (4000, 100), (1000, 50), (300, 20), (80, PAGE))
_TOO_LARGE = "… (cut: ask for less)"

_OF_SCORE = ("passed", "failed", "no_score", "mean", "mean_interval", "labels")
Json = dict[str, Any]


def bounded(value: Any) -> str:
    """The value as JSON, with its texts and lists cut until it fits in `MOST_CHARACTERS`."""
    for width, count in _ALLOWANCES:
        text = json.dumps(_clipped(value, width, count), ensure_ascii=False)
        if len(text) <= MOST_CHARACTERS:
            break
    else:
        text = text[: MOST_CHARACTERS - len(_TOO_LARGE)] + _TOO_LARGE
    return text.encode(errors="replace").decode()  # MCP cannot carry a lone surrogate, which our JSON may hold.


def _clipped(value: Any, width: int, count: int) -> Any:
    if isinstance(value, str) and len(value) > width:
        return f"{value[:width]}… ({len(value) - width} more characters)"
    if isinstance(value, list):
        rest = [f"… ({len(value) - count} more)"] if len(value) > count else []
        return [_clipped(each, width, count) for each in value[:count]] + rest
    if isinstance(value, dict):
        kept = {key: _clipped(each, width, count) for key, each in list(value.items())[: 2 * count]}
        return kept | ({"…": f"{len(value) - len(kept)} more keys"} if len(kept) < len(value) else {})
    return value


def pick(source: Mapping[str, Any], *names: str) -> Json:
    """Those of the fields that have something in them."""
    return {name: source[name] for name in names if source.get(name) not in (None, [], {})}


def experiment_line(experiment: Json) -> Json:
    named = pick(experiment, "id", "status", "kind", "agent", "eval", "version", "verdict")
    named |= {"gate": experiment["gate"]["result"]} if experiment["gate"] else {}
    changed = [f"{group}.{key}" for group, values in (experiment["override"] or {}).items() for key in values]
    return named | pick({"overridden": changed}, "overridden") | pick(experiment["summary"], "items", "items_passed")


def experiment_brief(experiment: Json) -> Json:
    summary = experiment["summary"]
    metrics = {name: pick(each, "value", "interval", "problem") for name, each in summary["metrics"].items()}
    return {
        **experiment_line(experiment),
        **pick(experiment, "message", "stop_reason", "warnings", "selection"),
        **({"gate": experiment["gate"]} if experiment["gate"] else {}),
        **pick(summary, "runs", "finished", "flaky", "p95_duration", "override_use"),
        "cost": summary["cost"],
        "outcomes": {outcome: count for outcome, count in summary["outcomes"].items() if count},
        "scores": {name: pick(score, *_OF_SCORE) for name, score in summary["scores"].items()},
        **pick(summary | {"metrics": metrics}, "metrics", "goal"),
    }


def run_brief(run: Json, *more: str) -> Json:
    brief = pick(run, "item_id", "item_key", "repeat", "outcome")
    if run["sealed"]:
        return brief | {"sealed": True}
    brief["id"] = run["id"]
    reasons = {name: score["reason"] for name, score in run["scores"].items() if score["passed"] is not True}
    content = {name: run[name] for name in ("input", "expected", "output")}
    values = {name: score["value"] for name, score in run["scores"].items() if score["value"] is not None}
    return (
        brief
        | pick(run | {"reasons": reasons, "values": values}, "error", "reasons", "values", "hold")
        | content
        | pick(run, *more)
    )


def trace_brief(trace: Json, offset: int) -> Json:
    fields = ("id", "depth", "name", "kind", "evaluator", "error", "gist", "model", "input_tokens", "output_tokens")
    end = offset + STEPS
    steps = [
        pick(step, *fields, "cost") | {"seconds": round(step["duration"], 3)} for step in trace["steps"][offset:end]
    ]
    totals = pick(trace, "duration", "input_tokens", "output_tokens", "cost")
    return {"next_offset": end if end < len(trace["steps"]) else None, **totals, "steps": steps}


def span_brief(span: Json) -> Json:
    """The attributes that only repeat its messages in the provider's own form are left out."""
    repeating = ("input.value", "output.value") if span["chat"] else ()
    attributes = {name: value for name, value in span["attributes"].items() if name not in repeating}
    content = ("error", "input", "reasoning", "output", "tool_calls", "documents", "parameters", "usage", "events")
    return pick(span | {"attributes": attributes}, "name", "kind", *content, "attributes")


def traces_compared(comparison: Json) -> Json:
    def ids(row: Json) -> Json:
        return {side: row[side]["id"] for side in ("baseline", "step") if row[side]}

    rows = comparison["rows"]
    firsts = {
        name: pick(found, "message", "before", "after") | ids(rows[found["row"]])
        for name, found in pick(comparison, "first_difference", "first_effect").items()
    }
    differing = [
        {"name": (row["step"] or row["baseline"])["name"], "differs": row["differs"], **ids(row)}
        for row in rows
        if row["differs"]
    ]
    return pick(comparison, "baseline_run", "message") | firsts | {"differing_steps": differing}


def verdict_brief(comparison: Json) -> Json:
    figures = ("verdict", "difference", "interval", "fixed", "broken")
    return {
        **pick(comparison, "message", *figures, "worse_scores", "pairs", "items_needed", "notes", "changed_evaluators"),
        "baseline": comparison["baseline"]["id"],
        **{
            kind: {name: pick(each, *figures) for name, each in comparison[kind].items()}
            for kind in ("scores", "means", "metrics", "preferences")
            if kind == "scores" or comparison[kind]
        },
    }


def report_brief(report: Json) -> Json:
    """A test run's result, with each test that did not pass and why."""
    failing = [
        pick(test, "test_id", "name", "result", "error")
        | {"checks": [pick(c, "description", "summary", "reason") for c in test["checks"] if c["result"] != "passed"]}
        for test in report["tests"]
        if test["result"] != "passed"
    ]
    return pick(report, "result", "totals", "compared_with", "changes") | {"not_passed": failing}
