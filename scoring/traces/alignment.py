"""Two traces of one item, step beside step, and where they part."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import takewhile, zip_longest
from operator import eq
from typing import Any, Literal

from scoring.traces.messages import INSTRUCTING, messages_in
from scoring.traces.spans import Span, as_tree
from scoring.values import json_equal

Aspect = Literal[
    "added", "removed", "model", "instructions", "input", "parameters", "error", "tool_calls", "documents", "output"
]
# What a step was given. The other aspects are what the agent did.
GIVEN: tuple[Aspect, ...] = ("model", "instructions", "input", "parameters")
_AT_THE_START = ("added", "removed", *GIVEN)
# Matching takes quadratic time, so between more unlike steps than this, the common ones are paired by their place.
MOST_MATCHED = 400
_UUID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}")
# Some instrumentors give a reply's own fields among the parameters; the model and instructions are compared apart.
_NO_SETTINGS = {"id", "created_at", "completed_at", "previous_response_id", "prompt_cache_key", "user", "metadata"}
_NO_SETTINGS |= {"model", "model_name", "instructions"}


@dataclass(frozen=True)
class Difference:
    aspect: Aspect
    before: Any = None
    after: Any = None


@dataclass
class Pair:
    """A step of the baseline and the same step of the new run. One of them may lack it."""

    before: Span | None
    after: Span | None
    depth: int
    differences: list[Difference] = field(default_factory=list)

    @property
    def name(self) -> str:
        return next(span.tool or span.name for span in (self.after, self.before) if span)


def align(before: Iterable[Span], after: Iterable[Span]) -> list[Pair]:
    """In the order of the trees. Times, tokens and the ids that differ from call to call are no difference."""
    old, new = _steps(before), _steps(after)
    pairs = []
    for at_old, at_new in _matched([_key(*step) for step in old], [_key(*step) for step in new]):
        one, depth = (None, 0) if at_old is None else old[at_old]
        other, depth = (None, depth) if at_new is None else new[at_new]
        pairs.append(Pair(one, other, depth, _differences(one, other)))
    return pairs


def in_sequence(pairs: Sequence[Pair]) -> Iterator[tuple[int, Difference]]:
    """Each difference with its pair's index, as they came about: a step's result comes after the steps inside it."""
    open_pairs: list[int] = []
    for index in range(len(pairs) + 1):
        while open_pairs and (index == len(pairs) or pairs[open_pairs[-1]].depth >= pairs[index].depth):
            ended = open_pairs.pop()
            yield from ((ended, each) for each in pairs[ended].differences if each.aspect not in _AT_THE_START)
        if index < len(pairs):
            yield from ((index, each) for each in pairs[index].differences if each.aspect in _AT_THE_START)
            open_pairs.append(index)


def _steps(spans: Iterable[Span]) -> list[tuple[Span, int]]:
    """The agent's own. Steps that ran side by side start in any order, so they are put in one."""
    return as_tree((span for span in spans if span.evaluator is None), arrange=_steadily)


def _steadily(siblings: list[Span]) -> list[Span]:
    groups: list[list[Span]] = []
    first_end = -1
    for span in siblings:
        if span.start < first_end:
            groups[-1].append(span)
            first_end = min(first_end, span.end)
        else:
            groups.append([span])
            first_end = span.end
    for group in groups:
        if len(group) > 1:
            group.sort(key=lambda span: (_key(span, 0), repr(_steady(span.input))))
    return [span for group in groups for span in group]


def _key(span: Span, depth: int) -> tuple[int, str, str]:
    # A model's span is often named for the model, and another model is still the same step.
    return depth, span.kind, "" if span.kind == "model" else span.tool or _UUID.sub("", span.name)


def _matched(old: Sequence[Any], new: Sequence[Any]) -> Iterator[tuple[int | None, int | None]]:
    """The indexes of like steps, paired. Those that both begin with are paired whatever follows."""
    same = len(list(takewhile(bool, map(eq, old, new))))
    yield from ((index, index) for index in range(same))
    matcher = SequenceMatcher(None, old[same:], new[same:], autojunk=min(len(old), len(new)) - same > MOST_MATCHED)
    for _, *bounds in matcher.get_opcodes():
        old_start, old_end, new_start, new_end = (same + bound for bound in bounds)
        olds, news = range(old_start, old_end), range(new_start, new_end)
        alike = len(list(takewhile(bool, map(eq, old[old_start:old_end], new[new_start:new_end]))))
        yield from zip(olds[:alike], news[:alike], strict=True)
        yield from ((None, index) for index in news[alike:])
        yield from ((index, None) for index in olds[alike:])


def _differences(before: Span | None, after: Span | None) -> list[Difference]:
    if before is None or after is None:
        return [Difference("added" if before is None else "removed")]
    old, new = _aspects(before), _aspects(after)
    found = []
    for aspect, one in old.items():
        other = new[aspect]
        if not json_equal(one, other) and not json_equal(one := _steady(one), other := _steady(other)):
            found.append(Difference(aspect, *_narrowed(aspect, one, other, is_chat=before.chat and after.chat)))
    return found


def _aspects(span: Span) -> dict[Aspect, Any]:
    messages = span.input if span.chat else []
    return {
        "model": span.usage and span.usage["model"],
        "instructions": "\n".join(each["content"] for each in messages if each["role"] in INSTRUCTING),
        "input": [each for each in messages if each["role"] not in INSTRUCTING] if span.chat else span.input,
        "parameters": {name: value for name, value in span.parameters.items() if name not in _NO_SETTINGS},
        "error": span.error,
        "tool_calls": span.tool_calls,
        "documents": [{name: each[name] for name in ("id", "content") if name in each} for each in span.documents],
        # A retriever's output repeats its documents, with scores that may waver.
        "output": None if span.documents else span.output,
    }


def _steady(value: Any) -> Any:
    """Without what differs between any two runs: the ids of messages and of tool calls, and a model's reasoning."""
    if isinstance(value, str):
        return _UUID.sub("<id>", value)
    if isinstance(value, list):
        return [_steady(each) for each in value]
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("messages"), list) and (messages := messages_in(value)):
        value = value | {"messages": messages}
    is_call = "name" in value and ("arguments" in value or "args" in value)
    varying = ("id",) if is_call else ("tool_call_id", "reasoning") if "role" in value else ()
    return {name: _steady(each) for name, each in value.items() if name not in varying}


def _narrowed(aspect: Aspect, before: Any, after: Any, *, is_chat: bool) -> tuple[Any, Any]:
    """Of a chat, the first message that differs, and of parameters, those that do."""
    if aspect == "input" and is_chat:
        one, other = next(pair for pair in zip_longest(before, after) if not json_equal(*pair))
        only_text = one and other and json_equal(one | {"content": ""}, other | {"content": ""})
        return (one["content"], other["content"]) if only_text else (one, other)
    if aspect == "parameters":
        changed = [name for name in before | after if not json_equal(before.get(name), after.get(name))]
        return {name: before.get(name) for name in changed}, {name: after.get(name) for name in changed}
    return before, after
