"""An agent's reply by its form: JSON, plain text, or a stream of events (server-sent, or JSON lines)."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from email.message import Message
from typing import Any, NamedTuple

from activities.targets import replies
from models import jsontext
from scoring.values import MISSING, lookup, show
from services.runs.answers import Answer, Failure

_JSON_LINES = ("application/x-ndjson", "application/ndjson", "application/jsonl", "application/x-jsonlines")
# Frameworks label a bare string as HTML, or not at all.
_TEXT = ("text/plain", "text/markdown", "text/html", "application/octet-stream")
_STARTS_AS_EVENTS = re.compile(rb"(?:data|event):.*\n\r?\n", re.DOTALL)
_LINE = re.compile(rb"([^\r\n]*)(\r\n|\r|\n|\Z)")
_DONE = "[DONE]"
# Events that are no part of the answer, even where they hold text at its path.
_ASIDE = re.compile(r"reasoning|thinking|arguments|^(ping|heartbeat|start|metadata|end|done|close)$")
# The events that open and close an answer: of Anthropic, OpenAI's Responses, the Vercel AI SDK, Cohere and AG-UI.
_CLOSED_BY = {
    "message_start": "message_stop",
    "response.created": "response.completed",
    "text-start": "text-end",
    "message-start": "message-end",
    "RUN_STARTED": "RUN_FINISHED",
}
# Fields that are false until a stream's last event, as in Ollama's.
_FLAGS = ("done", "finished", "is_finished")
# Beside the way to the output, where providers' events say how the reply ended.
_ENVELOPES = (["choices", "0"], ["choices", "0", "delta"], ["candidates", "0"], ["delta"], ["response"])


@dataclass(frozen=True)
class Received:
    """An HTTP response, from the code itself or through its relay."""

    status: int
    body: bytes
    content_type: str = ""
    location: str = ""
    # How many bytes of the body had come by which second of the call.
    arrivals: Sequence[Sequence[float]] = ()

    def second_of(self, size: int) -> float | None:
        return next((seconds for arrived, seconds in self.arrivals if arrived >= size), None)


class _Event(NamedTuple):
    name: str
    text: str
    # The text as JSON, or MISSING.
    data: Any
    # Where in the body it ends; None if the stream stopped inside it.
    end: int | None


def read_answer(reply: Received, image: str | None, output_path: list[str] | None) -> Answer:
    """`output_path` is for an existing endpoint; None means that the reply follows the agent contract."""
    kind = reply.content_type.partition(";")[0].strip().lower() or _TEXT[0]
    if kind == "text/event-stream" or (kind in _TEXT and _STARTS_AS_EVENTS.match(reply.body)):
        return _read_stream(reply, list(_server_sent_events(reply.body)), image, output_path)
    if kind in _JSON_LINES:
        return _read_stream(reply, list(_json_lines(reply.body)), image, output_path)
    if kind in _TEXT and output_path is not None and (text := _plain_text(reply, kind, output_path)):
        return Answer(text, time_to_first_token=reply.second_of(1) if len(reply.arrivals) > 1 else None)
    return replies.read_reply(reply.body, image, output_path)


def _plain_text(reply: Received, kind: str, path: list[str]) -> str | None:
    """None for what only has the label: JSON, whole or broken, and a web page such as a proxy's sign-in."""
    header = Message()
    header["Content-Type"] = reply.content_type
    try:
        text = reply.body.decode(header.get_content_charset() or "utf-8-sig")
    except (LookupError, ValueError):
        return None
    if re.match(r'\s*(\{\s*"|\Z)', text) or (kind == "text/html" and text.lstrip().startswith("<")):
        return None
    data = _parsed(text)
    return text if data is MISSING or (path and not isinstance(data, dict | list)) else None


def _parsed(text: str) -> Any:
    try:
        return jsontext.loads_lenient(text.encode())[0]
    except ValueError:
        return MISSING


def _event(name: str, text: str, end: int | None) -> _Event:
    data = _parsed(text)
    own_name = data.get("type") if isinstance(data, dict) else None
    return _Event(name or (own_name if isinstance(own_name, str) else ""), text, data, end)


def _server_sent_events(body: bytes) -> Iterator[_Event]:
    """As the HTML standard reads them, except that a last event without its blank line is kept."""
    name, lines = "", list[str]()
    for line in _LINE.finditer(body):
        field, _, value = line[1].decode("utf-8-sig", errors="replace").partition(":")
        if field == "data":
            lines.append(value.removeprefix(" "))
        elif field == "event":
            name = value.strip()
        elif not line[1]:
            if lines:
                yield _event(name, "\n".join(lines), line.end() if line[2] else None)
            name, lines = "", []


def _json_lines(body: bytes) -> Iterator[_Event]:
    for line in _LINE.finditer(body):
        if line[1].strip():
            yield _event("", line[1].decode(errors="replace"), line.end() if line[2] else None)


def _read_stream(reply: Received, events: list[_Event], image: str | None, output_path: list[str] | None) -> Answer:
    path = ["output"] if output_path is None else output_path
    pieces = _pieces([each for each in events if each.text != _DONE and not _ASIDE.search(each.name)], path)
    texts = [(piece, event) for piece, event in pieces if isinstance(piece, str)]
    output = "".join(text for text, _ in texts) if texts else pieces[-1][0] if pieces else MISSING
    said = _gathered([event.data for event in events if isinstance(event.data, dict)])
    if output_path is None and (output is not MISSING or said.get("hold")):
        answer = replies.by_contract(said | {"output": None if output is MISSING else output}, image)
    else:
        answer = Answer(output, usage=replies.usage_in(said))
    failure = _failure_among(events, path) or _unfinished(events)
    if not failure and answer.output is MISSING:
        where = f"has anything at {'.'.join(path)}" if path else "is text, so give an output_path into them"
        failure = Failure("malformed_reply", "agent", f"No event of the stream {where}: {replies.excerpt(reply.body)}")
    if failure:
        return Answer(failure=failure, usage=answer.usage)
    if first := next((event for text, event in texts if text), None):
        answer.time_to_first_token = reply.second_of(first.end or len(reply.body))
    return answer


def _pieces(events: list[_Event], path: list[str]) -> list[tuple[Any, _Event]]:
    """What each event holds of the answer."""
    if path:
        found = [(lookup(event.data, path), event) for event in events]
        return [(piece, event) for piece, event in found if piece is not MISSING and piece is not None]
    if all(isinstance(event.data, dict) for event in events):
        return [(events[0].data, events[0])] if len(events) == 1 else []
    # Among bare words, `42` and `"Hi"` are words too.
    events = [event for event in events if not (isinstance(event.data, dict) and event.data)]
    quoted = all(isinstance(event.data, str) for event in events)
    return [(event.data if quoted else event.text, event) for event in events]


def _gathered(events: list[dict[str, Any]]) -> dict[str, Any]:
    """The events as one reply, each field as it was last given. Anthropic gives its counts in two of them."""
    whole: dict[str, Any] = {}
    for event in events:
        for part in (event.get("message"), event.get("response"), event):
            for field, value in part.items() if isinstance(part, dict) else ():
                if field == "usage" and isinstance(value, dict) and isinstance(whole.get(field), dict):
                    whole[field] = whole[field] | {name: count for name, count in value.items() if count is not None}
                elif value is not None:
                    whole[field] = value
    return whole


def _failure_among(events: list[_Event], path: list[str]) -> Failure | None:
    """The status went out before anything could go wrong, so an error counts even after some text."""
    around = [[], *(path[:depth] for depth in range(1, len(path))), *_ENVELOPES]
    for event in events:
        if event.name == "error":
            return Failure(replies.ERROR, "agent", f"The stream ended in an error: {event.text[:500]}")
        if event.name.startswith("response.refusal"):
            return Failure("refused", "agent", f"The stream is a refusal: {show(event.data)}")
        envelopes = [found for parts in around if isinstance(found := lookup(event.data, parts), dict)]
        if failure := replies.failure_in(envelopes, None, "The stream"):
            return failure
    return None


def _unfinished(events: list[_Event]) -> Failure | None:
    """A proxy may close a stream cleanly in the middle. That shows where the stream has an ending of its own."""
    if not events or events[-1].text == _DONE:
        return None
    last = events[-1]
    stops_in_event = last.end is None and not isinstance(last.data, dict | list | str) and not _ASIDE.search(last.name)
    if stops_in_event or _is_left_open(events) or _lacks_reason(events) or _says_more_follows(events):
        return Failure("cut_off", "agent", "The stream was cut off before its last event.")
    return None


def _is_left_open(events: list[_Event]) -> bool:
    last_at = {event.name: at for at, event in enumerate(events)}
    return any(last_at.get(opening, -1) > last_at.get(closing, -1) for opening, closing in _CLOSED_BY.items())


def _lacks_reason(events: list[_Event]) -> bool:
    """OpenAI's chunks and Gemini's. Azure's first event is no chunk, so any event may tell the format."""
    if any(lookup(each.data, ["object"]) == "chat.completion.chunk" for each in events):
        reason = ["choices", "0", "finish_reason"]
    elif any(lookup(each.data, ["candidates", "0", "content", "parts"]) is not MISSING for each in events):
        reason = ["candidates", "0", "finishReason"]
    else:
        return False
    return not any(isinstance(lookup(each.data, reason), str) for each in events)


def _says_more_follows(events: list[_Event]) -> bool:
    return any(lookup(events[-1].data, [flag]) is False for flag in _FLAGS)
