"""A trace in the terminal: its steps as a tree, one step in full, and two traces side by side."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shipworthy.client import schemas

Line = tuple[str, str | None]
"""Text, and its style."""
BAR_WIDTH = 20
NAME_WIDTH = 44
LONGEST_VALUE = 600


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def _indented(label: str, value: Any) -> str:
    return f"{label} " + _text(value).replace("\n", "\n" + " " * (len(label) + 1))


def _seconds(seconds: float) -> str:
    if 0 < seconds < 0.001:
        return f"{seconds * 1000:.2f} ms"
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"


def _used(of: schemas.TraceStep | schemas.TraceView) -> str:
    tokens = "" if of["input_tokens"] is None else f"{of['input_tokens']:,} in, {of['output_tokens'] or 0:,} out"
    cost = "" if of["cost"] is None else "<$0.0001" if 0 < of["cost"] < 0.0001 else f"${of['cost']:.4f}"
    return ", ".join(filter(None, (tokens, cost)))


def _name(step: schemas.TraceStep | None) -> str:
    if step is None:
        return "-"
    kind = "judge" if step["evaluator"] else step["kind"]
    name = " ".join(step["name"].split())
    return _cut(f"{'  ' * min(step['depth'], 8)}{name} [{kind}]", NAME_WIDTH)


def _bar(step: schemas.TraceStep, length: float) -> str:
    if step["evaluator"] or not length:
        return " " * BAR_WIDTH
    first = min(int(BAR_WIDTH * step["offset"] / length), BAR_WIDTH - 1)
    return (" " * first + "=" * max(1, round(BAR_WIDTH * step["duration"] / length)))[:BAR_WIDTH].ljust(BAR_WIDTH)


def outline(trace: schemas.TraceView) -> Iterator[Line]:
    if not trace["steps"]:
        yield f"{trace['run']} has no trace that you can read.", None
        yield f"For its input, output and scores: shipworthy runs show {trace['run']}", None
        yield "To record a Python agent's steps, mark them with @shipworthy.step, or install shipworthy[trace].", None
        return
    yield ", ".join(filter(None, (f"{trace['run']}: {_seconds(trace['duration'])}", _used(trace)))), "bold"
    width = max(len(_name(step)) for step in trace["steps"])
    for number, step in enumerate(trace["steps"], 1):
        failed = step["error"] is not None
        notes = "  ".join(filter(None, (_used(step), "failed: " * failed + _cut(step["gist"], 60))))
        timing = f"|{_bar(step, trace['duration'])}| {_seconds(step['duration']):>8}"
        yield f"{number:>3}  {_name(step):<{width}}  {timing}  {notes}".rstrip(), "red" if failed else None


def details(span: schemas.SpanView) -> Iterator[Line]:
    yield f"{span['name']} [{span['kind']}], {_seconds(span['duration'])}", "bold"
    if span["error"] is not None:
        yield _indented("error:", span["error"]), "red"
    if span["chat"]:
        for message in span["input"]:
            yield from _message(message["role"], message)
    elif span["input"] is not None:
        yield _indented("input:", span["input"]), None
    reply = {"content": None if span["documents"] else span["output"], "reasoning": span["reasoning"]}
    yield from _message("reply" if span["chat"] else "output", reply | {"tool_calls": span["tool_calls"]})
    for number, document in enumerate(span["documents"], 1):
        about = "".join(f", {name} {_text(document[name])}" for name in ("id", "score") if name in document)
        yield _indented(f"document {number}{about}:", document["content"]), None
    for name, value in (span["parameters"] | (span["usage"] or {}) | span["attributes"]).items():
        yield _cut(_indented(f"{name}:", value), LONGEST_VALUE), "dim"
    for event in span["events"]:
        traceback = event["attributes"].get("exception.stacktrace")
        yield _indented(f"{event['name']}:", traceback or event["attributes"]), None if traceback else "dim"


def _message(label: str, message: dict[str, Any]) -> Iterator[Line]:
    if message.get("reasoning"):
        yield _indented(f"{label} reasons:", message["reasoning"]), "dim"
    if message["content"] not in (None, ""):
        yield _indented(f"{label}:", message["content"]), None
    for call in message.get("tool_calls") or ():
        yield f"{label} calls {call['name']}({_text(call['arguments'])})", None
    for part in message.get("parts") or ():
        yield _cut(f"{label}: {_text(part)}", LONGEST_VALUE), "dim"


def side_by_side(comparison: schemas.TraceComparison) -> Iterator[Line]:
    rows, first = comparison["rows"], comparison["first_difference"]
    yield f"{comparison['run']} against {comparison['baseline_run']}", "bold"
    width = max([len("this run"), *(len(_name(step)) for row in rows for step in (row["baseline"], row["step"]))])
    if rows:
        yield f"      {'baseline':<{width}}  {'this run':<{width}}  differs in", "dim"
    for index, row in enumerate(rows):
        mark = ">" if first and first["row"] == index else " "
        names = f"{_name(row['baseline']):<{width}}  {_name(row['step']):<{width}}"
        line = f"{mark}{index + 1:>3}  {names}  {', '.join(row['differs'])}".rstrip()
        yield line, "yellow" if row["differs"] else None
    if first is None:
        yield comparison["message"], None
    for lead, found in (("First difference", first), ("First effect", comparison["first_effect"])):
        if found:
            yield f"{lead}: {found['message']}", "bold"
            yield from _both(found) if found["aspect"] not in ("added", "removed") else ()


def _both(found: schemas.StepDifference) -> Iterator[Line]:
    """Long values are shown from shortly before where they part."""
    before, after = _text(found["before"]), _text(found["after"])
    pairs = enumerate(zip(before, after, strict=False))
    parting = next((index for index, (one, other) in pairs if one != other), min(len(before), len(after)))
    start = max(0, parting - 100) if max(len(before), len(after)) > LONGEST_VALUE else 0
    for label, text, style in (("  baseline:", before, "red"), ("  this run:", after, "green")):
        yield _indented(label, "…" * bool(start) + _cut(text[start:], LONGEST_VALUE)), style
