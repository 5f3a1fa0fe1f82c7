"""Chat messages in one form, whichever provider, framework or instrumentor wrote them."""

from typing import Any

from scoring.transcripts import arguments_of

Message = dict[str, Any]
"""`{role, content}`, where `content` is text.

An assistant's may have `tool_calls`, each `{id, name, arguments}`, and `reasoning`. A tool's has `tool_call_id`, and
its `content` may be any JSON. `parts` holds whatever else was in it, such as an image.
"""
INSTRUCTING = ("system", "developer")
_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "function": "tool", "aimessagechunk": "assistant"}
_KNOWN_ROLES = {"user", "assistant", "tool", *INSTRUCTING}
_TEXTS = ("text", "input_text", "output_text", "refusal")
_THOUGHTS = ("reasoning", "thinking")
_CALLS = ("tool_call", "tool-call", "tool_use", "function_call")
_RESULTS = ("tool_call_response", "tool-result", "tool_result", "function_call_output")


def first_of(record: dict[str, Any], *names: str) -> Any:
    for name in names:
        if (value := record.get(name)) is not None:
            return value
    return None


def read_messages(written: list[Any]) -> list[Message]:
    """What is no message is left out. Tools' results become messages of their own, wherever they were."""
    return [message for each in written if (record := _unwrapped(each)) is not None for message in _read(record)]


def messages_in(state: Any) -> list[Message]:
    """The `messages` of a chat request or of a graph's state; none unless each of them is one."""
    written = state.get("messages") if isinstance(state, dict) else None
    if isinstance(written, str):
        return [{"role": "user", "content": written}]
    if not isinstance(written, list):
        return []
    records = [{"role": "user", "content": each} if isinstance(each, str) else _unwrapped(each) for each in written]
    whole = all(record is not None and _role(record) in _KNOWN_ROLES for record in records)
    return read_messages(records) if whole else []


def reply_in(messages: list[Message]) -> Message:
    """A model's messages as one. The Responses API gives its reasoning, its text and each call as separate ones."""
    return {
        "content": "\n".join(text for each in messages if isinstance(text := each["content"], str) and text),
        "tool_calls": [call for each in messages for call in each.get("tool_calls", ())],
        "reasoning": "\n".join(each["reasoning"] for each in messages if "reasoning" in each),
    }


def _unwrapped(written: Any) -> dict[str, Any] | None:
    """LangChain writes a message as a pair, or wraps its fields in `data` or `kwargs`."""
    match written:
        case {"type": str(role), "data": dict(fields)}:
            return {"role": role, **fields}
        case {"id": [*_, str(name)], "kwargs": dict(fields)}:
            return {"role": name.removesuffix("Message"), **fields}
        case dict():
            return written
        case [str(role), content]:
            return {"role": role, "content": content}
    return None


def _role(record: dict[str, Any]) -> str:
    role = str(record.get("role") or record.get("type") or "user").lower()
    return _ROLES.get(role, role)


def _read(record: dict[str, Any]) -> list[Message]:
    role, parts = _role(record), _parts(record)
    texts: list[str] = []
    results: list[Message] = []
    listed = record.get("tool_calls")
    more: dict[str, list[Any]] = {"reasoning": [], "tool_calls": [], "parts": []}
    for part in parts:
        kind, said = part.get("type", "text"), first_of(part, "text", "content", "thinking", "refusal")
        if kind in _TEXTS and isinstance(said, str):
            texts.append(said)
        elif kind in _THOUGHTS:
            more["reasoning"] += [said] if isinstance(said, str) else []
        elif kind in _RESULTS:
            results.append(_result(part))
        elif kind in _CALLS:
            # Some give a call both as a part and in `tool_calls`.
            more["tool_calls"] += [] if listed else [read_call(part)]
        else:
            more["parts"].append(part)
    if isinstance(listed, list):
        more["tool_calls"] += [read_call(call) for call in listed if isinstance(call, dict)]
    message: Message = {"role": role, "content": "\n".join(texts)} | {name: of for name, of in more.items() if of}
    if "reasoning" in message:
        message["reasoning"] = "\n".join(message["reasoning"])
    if role == "tool":
        message["tool_call_id"] = _as_id(record.get("tool_call_id"))
    return results if results and not (texts or any(more.values())) else [*results, message]


def _parts(record: dict[str, Any]) -> list[dict[str, Any]]:
    content, parts = record.get("content"), first_of(record, "parts", "contents")
    if not isinstance(parts, list):
        parts = content if isinstance(content, list) else [] if content is None else [content]
    elif isinstance(content, str) and content and not any(_is_text(part) for part in parts):
        # Where `content` stands beside parts with text, it only repeats them.
        parts = [content, *parts]
    return [part if isinstance(part, dict) else {"type": "text", "text": part} for part in parts]


def _is_text(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type", "text") in _TEXTS


def read_call(written: dict[str, Any]) -> dict[str, Any]:
    """A call of a tool that a model asked for, as `{id, name, arguments}`."""
    call = written | inner if isinstance(inner := written.get("function"), dict) else written
    return {
        "id": _as_id(first_of(call, "call_id", "id", "toolCallId")),
        "name": str(first_of(call, "name", "toolName") or ""),
        "arguments": arguments_of(first_of(call, "arguments", "args", "input")),
    }


def _result(part: dict[str, Any]) -> Message:
    content = first_of(part, "response", "result", "output", "content")
    if part["type"] == "tool-result" and isinstance(content, dict) and content.keys() == {"type", "value"}:
        content = content["value"]
    call_id = _as_id(first_of(part, "call_id", "tool_use_id", "toolCallId", "id"))
    return {"role": "tool", "content": content, "tool_call_id": call_id}


def _as_id(value: Any) -> str | None:
    return None if value is None else str(value)
