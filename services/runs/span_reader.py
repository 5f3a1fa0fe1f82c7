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
_URL_PASSWORD = re.compile(r"""(://[^\s/:@"]*:)([^\s/@"]+)(?=@)""")
# Keys that their issuers give a prefix, and bearer tokens. The prefix stays, so a reader still sees what stood there.
_KEY_PREFIXES = (
    *("sk-", "sk_live_", "sw_", "hf_", "gsk_", "AIza", "Bearer "),
    *("ghp_", "gho_", "ghs_", "github_pat_", "glpat-", "xoxb-", "xoxp-"),
)
# It begins a word, perhaps after a line break in JSON. A digit tells it from a name, and a JWT has further parts.
_KEY = re.compile(
    rf"(?:(?<![\w-])|(?<=\\n))({'|'.join(_KEY_PREFIXES)})((?=[\w-]{{0,80}}\d)[\w-]{{20,}}(?:\.[\w-]{{10,}})*)", re.ASCII
)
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
        text = value if isinstance(value, str) else jsontext.dumps(value) if value else ""
        if _may_hold_secret(text):
            value = redact(value)
        setattr(span, name, _without_credentials(value, redact) if _may_hold_credential(text) else value)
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
        return _without_credentials(self._redact(value), self._redact) if isinstance(value, dict) else value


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


def _may_hold_credential(text: str) -> bool:
    return ("@" in text and "://" in text) or any(prefix in text for prefix in _KEY_PREFIXES)


def _without_credentials(value: Any, redact: Redactor) -> Any:
    """Hides what is a secret by its form, whatever it is called: a password in a URL, and a key with a known prefix."""
    if isinstance(value, dict):
        return {name: _without_credentials(each, redact) for name, each in value.items()}
    if isinstance(value, list):
        return [_without_credentials(each, redact) for each in value]
    if isinstance(value, str) and _may_hold_credential(value):
        for form in (_URL_PASSWORD, _KEY):
            value = form.sub(lambda found: found[1] + redact.placeholder(found[2]), value)
    return value


def hidden_in_text(text: str, redact: Redactor) -> str:
    """Hides credentials, secret fields in JSON, and a secret's `name=value` in an address, a query or the like."""
    if not _may_hold_secret(text):
        return str(_without_credentials(text, redact))
    text, pieces, copied, at = redact(text), [], 0, 0
    # A harmless name's value is searched too: it may be an address with a query of its own.
    while name := _NAME.search(text, at):
        at = name.end()
        if _may_hold_secret(name[1]) and (value := _VALUE.match(text, at)):
            start, at = value.span(value.lastindex or 0)
            if name[1].lower() in _SIGNATURES or is_secret(name[1], text[start:at]):
                pieces += [text[copied:start], redact.placeholder(text[start:at])]
                copied = at
    return str(_without_credentials("".join([*pieces, text[copied:]]), redact))
