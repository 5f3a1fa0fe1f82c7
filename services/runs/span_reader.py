"""From an OpenTelemetry span to the one that we store: read, with its secrets hidden, and within its size."""

import re
from collections.abc import Sequence
from typing import Any

from models import jsontext
from scoring.redaction import Redactor, is_secret
from scoring.traces.spans import Span
from services.runs.span_conventions import Attributes, read_attributes

# In characters: one attribute, and all the attributes and events of a span. Its input and output are kept whole.
MOST_PER_ATTRIBUTE, MOST_PER_SPAN = 16_000, 64_000
CUT = "… [cut: {:,} characters in all]"
LEFT_OUT = "shipworthy.left_out"
_DETAILS_EVENT = "gen_ai.client.inference.operation.details"
_CONTENT = ("input", "output", "parameters", "tool_calls", "documents")

# Every name of a secret holds one of these, and most text holds none. An escape could spell any.
_HINTS = ("pass", "pwd", "secret", "key", "token", "credential", "authorization", "cookie", "sig", "\\u00")
_NAME = re.compile(r"""(?<![\w.-])([\w.-]{1,60})(?:["']\s*:\s*(?=["'])|\s*=\s*(?=["'])|=)""")
_VALUE = re.compile(r"""["]([^"]+)|'([^']+)|([^\s&;,"'()\[\]{}]+)""")
_URL_PASSWORD = re.compile(r"(://[^\s/:@]*:)([^\s/@]+)(?=@)")
_SIGNATURES = ("sig", "signature", "x-amz-signature", "x-goog-signature")


def read_span(
    span: Span,
    attributes: Attributes,
    redact: Redactor,
    *,
    events: Sequence[dict[str, Any]] = (),
    resource: Attributes | None = None,
    is_entry: bool = False,
) -> Span:
    """Fills in a span that has its ids, name, times and scope. Its `error` is "" if it failed and gave no message.

    Each event has `name`, `time` and `attributes`. The resource's attributes are kept on the span by which the trace
    enters a process, and not again on each one below.
    """
    details: Attributes = next((event["attributes"] for event in events if event["name"] == _DETAILS_EVENT), {})
    attributes, resource = details | attributes, resource or {}
    if span.error is not None:
        span.error = hidden_in_text(span.error or _stated_error(attributes, events), redact)
    span.name = hidden_in_text(span.name, redact)
    read_attributes(span, attributes, resource)
    for name in _CONTENT:
        value = getattr(span, name)
        if value and _may_hold_secret(value if isinstance(value, str) else jsontext.dumps(value)):
            setattr(span, name, redact(value))
    _keep_the_rest(span, resource | attributes if is_entry else attributes, events, _Room(redact))
    return span


def _stated_error(attributes: Attributes, events: Sequence[dict[str, Any]]) -> str:
    thrown: Attributes = next((event["attributes"] for event in reversed(events) if event["name"] == "exception"), {})
    return str(thrown.get("exception.message") or attributes.get("error.type") or "The span ended with an error.")


def _keep_the_rest(span: Span, attributes: Attributes, events: Sequence[dict[str, Any]], room: "_Room") -> None:
    """Exceptions have the first claim to the room, and other events the last: a stream may add one for each token."""

    def kept(thrown: bool) -> list[dict[str, Any]]:
        some = (each for each in events if (each["name"] == "exception") == thrown and each["name"] != _DETAILS_EVENT)
        return [each | {"attributes": room.keep(each["attributes"])} for each in some if room.takes(each["name"])]

    exceptions = kept(thrown=True) if events else []
    span.attributes = room.keep(attributes)
    if events:
        span.events = sorted(exceptions + kept(thrown=False), key=lambda event: event["time"])
    if room.left_out:
        span.attributes[LEFT_OUT] = room.left_out


class _Room:
    """What is left of one span's size. Secrets are hidden before a value is cut, since half of a JSON text is none."""

    def __init__(self, redact: Redactor) -> None:
        self._redact = redact
        self._left = MOST_PER_SPAN
        self.left_out = 0

    def takes(self, name: str, size: int = 50) -> bool:
        fits = len(name) + size <= self._left
        if fits:
            self._left -= len(name) + size
        else:
            self.left_out += 1
        return fits

    def keep(self, attributes: Attributes) -> Attributes:
        """If not all fit, the longest are left out."""
        sized = {name: _cut(self._hidden(name, value)) for name, value in attributes.items()}
        total = sum(len(name) + size for name, (_, size) in sized.items())
        if total <= self._left:
            self._left -= total
            return {name: value for name, (value, _) in sized.items()}
        fitting = {name for name in sorted(sized, key=lambda name: sized[name][1]) if self.takes(name, sized[name][1])}
        return {name: value for name, (value, _) in sized.items() if name in fitting}

    def _hidden(self, name: str, value: Any) -> Any:
        if is_secret(name, value):
            return self._redact.placeholder(value)
        if isinstance(value, str):
            return hidden_in_text(value, self._redact)
        if isinstance(value, list):
            return [self._hidden("", each) for each in value]
        return self._redact(value) if isinstance(value, dict) else value


def _cut(value: Any) -> tuple[Any, int]:
    if not isinstance(value, str | list | dict):
        return value, 8
    text = value if isinstance(value, str) else jsontext.dumps(value)
    if len(text) <= MOST_PER_ATTRIBUTE:
        return value, len(text)
    return text[:MOST_PER_ATTRIBUTE] + CUT.format(len(text)), MOST_PER_ATTRIBUTE


def _may_hold_secret(text: str) -> bool:
    lowered = text.lower().replace("tokens", "")
    return any(hint in lowered for hint in _HINTS)


def hidden_in_text(text: str, redact: Redactor) -> str:
    """Hides secret fields in JSON, and in the `name=value` of an address, a query or a connection string."""
    if "@" in text:
        text = _URL_PASSWORD.sub(lambda found: found[1] + redact.placeholder(found[2]), text)
    if not _may_hold_secret(text):
        return text
    text, pieces, copied, at = redact(text), [], 0, 0
    # A harmless name's value is searched too: it may be an address with a query of its own.
    while name := _NAME.search(text, at):
        at = name.end()
        if _may_hold_secret(name[1]) and (value := _VALUE.match(text, at)):
            start, at = value.span(value.lastindex or 0)
            if name[1].lower() in _SIGNATURES or is_secret(name[1], text[start:at]):
                pieces += [text[copied:start], redact.placeholder(text[start:at])]
                copied = at
    return "".join([*pieces, text[copied:]])
