"""One step of a run, and the tree that a trace's steps make."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Kind = Literal["agent", "model", "tool", "retriever", "embedding", "guardrail", "step", "other"]
"""`step` is any other part of an AI application; `other` is the rest, such as an HTTP request or a query."""


@dataclass
class Span:
    """As it is stored, with its secrets hidden. A new field needs a default, which older spans then have."""

    id: str
    parent: str | None
    name: str
    # Nanoseconds since 1970.
    start: int
    end: int
    error: str | None = None
    kind: Kind = "other"
    # What it says of the whole run: `agent`, `session`, `user` and so on.
    facts: dict[str, Any] = field(default_factory=dict)
    # `model`, `input_tokens` and `output_tokens`, and more where they are stated. Sum them with `usage.usage_of`.
    usage: dict[str, Any] | None = None
    # A tool's name, and the id that the model gave to this call of it.
    tool: str | None = None
    call_id: str | None = None
    input: Any = None
    output: Any = None
    # Whether `input` is a list of `messages.Message`.
    chat: bool = False
    # Of a model's call: its settings, and what it gave beside the text in `output`.
    parameters: dict[str, Any] = field(default_factory=dict)
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    reasoning: str | None = None
    # What a retriever found: each has `content`, and may have `id`, `score` and `metadata`.
    documents: list[dict[str, Any]] = field(default_factory=list)
    # The attributes that no field above holds.
    attributes: dict[str, Any] = field(default_factory=dict)
    # Each has `name`, `time` and `attributes`.
    events: list[dict[str, Any]] = field(default_factory=list)
    # The instrumentor that made it.
    scope: str | None = None
    # Of a tool call through the gateway: the `source` in its record.
    answered_by: str | None = None
    # Set if this judge made the call, and not the agent.
    evaluator: str | None = None

    def to_store(self) -> dict[str, Any]:
        """Without the fields that are empty, which most are. `Span(**stored)` is the span again."""
        return {name: value for name, value in vars(self).items() if value or name in _KEPT}


# Here zero, false and an empty text are values.
_KEPT = frozenset(("id", "parent", "name", "start", "end", "error", "input", "output"))


def in_order(spans: Iterable[Span]) -> list[Span]:
    """By their start, and a span before those inside it."""
    return sorted(spans, key=lambda span: (span.start, -span.end, span.id))


def has_orphans(spans: Sequence[Span]) -> bool:
    """Whether a span names a parent that is not there, which shows that spans are missing."""
    ids = {span.id for span in spans}
    return any(span.parent is not None and span.parent not in ids for span in spans)


def descendants(spans: Sequence[Span], of: Iterable[Span]) -> set[str]:
    """The ids of the spans that lie below any of `of`."""
    children: dict[str | None, list[str]] = {}
    for span in spans:
        children.setdefault(span.parent, []).append(span.id)
    found: set[str] = set()
    pending = [span.id for span in of]
    while pending:
        below = children.pop(pending.pop(), [])
        found.update(below)
        pending += below
    return found


def ancestors(spans: Sequence[Span], of: Iterable[Span]) -> set[str]:
    """The ids of the spans that lie above any of `of`."""
    parents = {span.id: span.parent for span in spans}
    found = set()
    for span in of:
        at = span.parent
        while at in parents:
            found.add(at)
            at = parents.pop(at)
    return found


def as_tree(unordered: Iterable[Span], arrange: Callable[[list[Span]], list[Span]] = list) -> list[tuple[Span, int]]:
    """Each span with its depth, followed by those inside it. One whose parent is missing is at the top.

    Siblings are in order of their start, unless `arrange` gives them another.
    """
    spans = in_order(unordered)
    children: dict[str | None, list[Span]] = {}
    for span in spans:
        children.setdefault(span.parent, []).append(span)
    ids = {span.id for span in spans}
    placed: dict[str, tuple[Span, int]] = {}
    # The second pass reaches spans whose parents form a loop.
    for top in arrange([span for span in spans if span.parent not in ids]) + spans:
        pending = [(top, 0)]
        while pending:
            span, depth = pending.pop()
            if span.id not in placed:
                placed[span.id] = (span, depth)
                pending += [(child, depth + 1) for child in reversed(arrange(children.get(span.id, [])))]
    return list(placed.values())


def without_echoes(spans: Sequence[Span], likeness: Sequence[Any]) -> list[Span]:
    """Leaves out the second record of one call, as when a framework and the model's SDK are both instrumented.

    `spans` are in order. Two record one call if different instrumentors made them, their `likeness` is equal, and the
    middle of the later lies within the earlier. Each span has at most one echo from each instrumentor.
    """
    if len({span.scope for span in spans}) < 2:
        return list(spans)
    kept: list[Span] = []
    open_calls: dict[Any, list[tuple[Span, set[str | None]]]] = {}
    for span, like in zip(spans, likeness, strict=True):
        calls = open_calls[like] = [call for call in open_calls.get(like, ()) if call[0].end >= span.start]
        middle = (span.start + span.end) // 2
        scopes = next((seen for first, seen in calls if span.scope not in seen and middle <= first.end), None)
        if scopes is None:
            kept.append(span)
            calls.append((span, {span.scope}))
        else:
            scopes.add(span.scope)
    return kept
