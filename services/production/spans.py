"""What a trace's spans say about its run, in the OpenTelemetry GenAI conventions or in OpenInference's.

The order in which they arrived makes no difference.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from models import jsontext
from models.schemas.agents import DEFAULT_CAPABILITY
from models.usage import MOST_TOKENS
from services.production.runs import as_label, as_name
from services.runs.answers import Usage

Attributes = dict[str, Any]
Message = dict[str, str]
_KINDS = {
    "agent": ("invoke_agent", "invoke_workflow", "agent"),
    "model": ("chat", "text_completion", "generate_content", "llm"),
    "tool": ("execute_tool", "tool"),
}
_MODEL = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name", "embedding.model_name")
_INPUT_TOKENS = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT_TOKENS = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
# Facts about the whole run, which any span or its resource may hold.
_FACTS = {
    "agent": ("shipworthy.agent",),
    "agent_name": ("gen_ai.agent.name", "agent.name"),
    "service": ("service.name",),
    "capability": ("shipworthy.capability",),
    "session": ("gen_ai.conversation.id", "session.id"),
    "our_run": ("shipworthy.run_id",),
}
_FLAT_MESSAGE = re.compile(
    r"(?:llm\.(input|output)_messages|gen_ai\.(prompt|completion))\.(\d{1,6})\.(?:message\.)?"
    r"(role|content|contents\.\d+\.message_content\.text)"
)
UNNAMED_AGENT = "unknown"


@dataclass
class Span:
    id: str
    parent: str | None
    name: str
    # Nanoseconds since 1970.
    start: int
    end: int
    error: str | None
    kind: str
    facts: dict[str, Any]
    usage: dict[str, Any] | None = None
    tool: str | None = None
    input: Any = None
    output: Any = None
    # Whether `input` is the messages of a chat.
    chat: bool = False
    # Of a tool call through the gateway: the `source` in its record.
    answered_by: str | None = None
    # Set if this judge made the call, and not the agent.
    evaluator: str | None = None


def read_attributes(attributes: Attributes) -> dict[str, Any]:
    """The fields of a `Span` that come from its attributes."""
    kind = _kind(attributes)
    facts = {fact: value for fact, names in _FACTS.items() if (value := _first(attributes, names))}
    content = _tool_content(attributes) if kind == "tool" else _content(attributes, kind)
    return {"kind": kind, "facts": facts, "usage": _usage(attributes, kind), **content}


def _first(attributes: Attributes, names: tuple[str, ...]) -> Any:
    return next((attributes[name] for name in names if attributes.get(name) is not None), None)


def _kind(attributes: Attributes) -> str:
    stated = _first(attributes, ("gen_ai.operation.name", "openinference.span.kind"))
    if stated is not None:
        return next((kind for kind, names in _KINDS.items() if str(stated).lower() in names), "step")
    if _first(attributes, _MODEL):
        return "model"
    return "other" if _first(attributes, ("input.value", "gen_ai.input.messages")) is None else "step"


def _count(value: Any) -> int | None:
    digits = re.fullmatch(r"(\d{1,12})(\.0)?", str(value))
    return int(digits[1]) if digits and int(digits[1]) <= MOST_TOKENS else None


def _usage(attributes: Attributes, kind: str) -> dict[str, Any] | None:
    sent, received = _count(_first(attributes, _INPUT_TOKENS)), _count(_first(attributes, _OUTPUT_TOKENS))
    if kind != "model" and sent is None and received is None:
        return None
    model = _first(attributes, _MODEL)
    # An embedding has no output tokens to state.
    received = 0 if kind == "step" and received is None else received
    return {"model": None if model is None else str(model), "input_tokens": sent, "output_tokens": received}


def _parsed(value: Any) -> Any:
    """Structured values often travel as JSON text. Text that was cut short stays text."""
    try:
        return jsontext.loads(value) if isinstance(value, str) else value
    except ValueError:
        return value


def _value(attributes: Attributes, side: str) -> Any:
    value = attributes.get(f"{side}.value")
    return _parsed(value) if attributes.get(f"{side}.mime_type") == "application/json" else value


def _tool_content(attributes: Attributes) -> dict[str, Any]:
    name, result = _first(attributes, ("gen_ai.tool.name", "tool.name")), attributes.get("gen_ai.tool.call.result")
    return {
        "tool": None if name is None else str(name),
        "input": _parsed(_first(attributes, ("gen_ai.tool.call.arguments", "input.value"))),
        "output": _value(attributes, "output") if result is None else result,
    }


def _content(attributes: Attributes, kind: str) -> dict[str, Any]:
    asked, answered = _messages(attributes, "input"), _messages(attributes, "output")
    content = {"input": _value(attributes, "input"), "output": _value(attributes, "output")}
    # On a model's span, the values are the provider's raw request and reply; the messages are what was said.
    if asked and (kind == "model" or content["input"] is None):
        content |= {"input": [message for message in asked if message["content"]], "chat": True}
    if answered and (kind == "model" or content["output"] is None):
        content["output"] = answered[0 if kind == "model" else -1]["content"] or None
    return content


def _messages(attributes: Attributes, side: str) -> list[Message]:
    """Who said what. Tool calls and their results are left to the tools' own spans."""
    listed = _parsed(attributes.get(f"gen_ai.{side}.messages"))
    if isinstance(listed, list):
        messages = [_from_parts(message) for message in map(_parsed, listed) if isinstance(message, dict)]
    else:
        messages = _from_flat(attributes, ("input", "prompt") if side == "input" else ("output", "completion"))
    return [message for message in messages if message["role"] != "tool"]


def _from_parts(message: dict[str, Any]) -> Message:
    parts = message.get("parts")
    if not isinstance(parts, list):
        parts = [{"type": "text", "content": message.get("content")}]
    texts = (part.get("content") for part in parts if isinstance(part, dict) and part.get("type") == "text")
    return {"role": str(message.get("role")), "content": "\n".join(text for text in texts if isinstance(text, str))}


def _from_flat(attributes: Attributes, sides: tuple[str, str]) -> list[Message]:
    roles: dict[int, str] = {}
    texts: dict[int, list[str]] = {}
    for name, value in attributes.items():
        if (found := _FLAT_MESSAGE.fullmatch(name)) and (found[1] or found[2]) in sides and isinstance(value, str):
            said = texts.setdefault(int(found[3]), [])
            if found[4] == "role":
                roles[int(found[3])] = value
            else:
                said.append(value)
    return [{"role": roles.get(index, "user"), "content": "\n".join(texts[index])} for index in sorted(texts)]


@dataclass
class TracedRun:
    agent: str
    capability: str
    session: str | None
    started_at: datetime
    finished_at: datetime
    duration: float
    input: Any
    output: Any
    error: str | None
    usage: Usage
    tool_calls: list[dict[str, Any]]
    # The `context.run_id` that its spans name, if they say that we made the call.
    context_run_id: Any


def moment(nanoseconds: int) -> datetime:
    return datetime.fromtimestamp(nanoseconds / 1e9, UTC)


def in_order(spans: Iterable[Span]) -> list[Span]:
    """By their start, and a span before those inside it."""
    return sorted(spans, key=lambda span: (span.start, -span.end, span.id))


def assemble(unordered: Iterable[Span]) -> TracedRun | None:
    """None for a trace with no AI in it."""
    spans = in_order(unordered)
    of_ai = [span for span in spans if span.kind != "other"]
    if not of_ai:
        return None
    inner = _descendants(spans, of_ai)
    outermost = [span for span in of_ai if span.id not in inner] or of_ai
    last, session = max(outermost, key=lambda span: span.end), as_label(_fact(spans, "session"))
    start, end = outermost[0].start, last.end
    speaking = [span for span in of_ai if span.kind == "model" or (span.kind != "tool" and span.id not in inner)]
    # A tool may call a model of its own, and what that one says is not the agent's answer.
    in_tools = _descendants(spans, [span for span in of_ai if span.kind == "tool"])
    speaking = [span for span in speaking if span.id not in in_tools] or speaking
    error = last.error or next((span.error for span in spans if span.parent is None and span.error), None)
    return TracedRun(
        agent=as_name(_fact(spans, "agent") or _fact(spans, "agent_name") or _fact(spans, "service")) or UNNAMED_AGENT,
        capability=as_name(_fact(spans, "capability")) or DEFAULT_CAPABILITY,
        session=session,
        started_at=moment(start),
        finished_at=moment(end),
        duration=(end - start) / 1e9,
        input=next((_asked(span, session) for span in speaking if span.input is not None), None),
        output=None if error else _answered(speaking),
        error=error,
        usage=_usage_of_run(spans),
        tool_calls=[_call(span) for span in of_ai if span.kind == "tool"],
        context_run_id=_fact(spans, "our_run"),
    )


def _fact(spans: Sequence[Span], name: str) -> Any:
    return next((span.facts[name] for span in spans if name in span.facts), None)


def _descendants(spans: Sequence[Span], of: Iterable[Span]) -> set[str]:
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


def _asked(span: Span, session: str | None) -> Any:
    """Of a chat, the user's message. Earlier turns stay with it unless a session holds them."""
    if not span.chat:
        return span.input
    said = [message for message in span.input if message["role"] not in ("system", "developer")]
    return said[-1]["content"] if said and (len(said) == 1 or session) else said or None


def _answered(speaking: Sequence[Span]) -> Any:
    answering = [span for span in speaking if span.output is not None]
    return max(answering, key=lambda span: span.end).output if answering else None


def _usage_of_run(spans: Sequence[Span]) -> Usage:
    """Only the innermost counts: an agent's span often repeats the sum of its calls."""
    counted = [span for span in spans if span.usage and span.usage["input_tokens"] is not None]
    parents = {span.id: span.parent for span in spans}
    above = set()
    for span in counted:
        at = span.parent
        while at in parents:
            above.add(at)
            at = parents.pop(at)
    innermost = [span for span in counted if span.id not in above]
    covered = above | _descendants(spans, innermost) | {span.id for span in innermost}
    # A call that worked and states no tokens makes the cost unknown.
    silent = [span for span in spans if span.usage and span.id not in covered and not span.error]
    return [span.usage for span in innermost + silent if span.usage]


def _call(span: Span) -> dict[str, Any]:
    answer = {"result": span.output} if span.error is None else {"error": span.error}
    return {"name": span.tool or span.name, "arguments": {} if span.input is None else span.input, **answer}
