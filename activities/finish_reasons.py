"""Whether a reply that came as a success holds a whole answer.

Providers, and the endpoints that pass their replies on, answer 200 when they cut a reply off, filter it or refuse.
They say so in fields beside the answer, each under its own names.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from scoring.values import MISSING, lookup, show
from services.experiments.results import Failure

ERROR = "error_reply"
ERROR_FIELDS = ("error", "errors")

_REASON_FIELDS = (
    *("native_finish_reason", "stop_reason", "stopReason", "finish_reason", "finishReason", "done_reason"),
    "incomplete_details.reason",
)
_BLOCK_FIELDS = ("block_reason", "promptFeedback.blockReason")
_REASONS = {
    "cut_off": "length max_tokens max_output_tokens model_length model_context_window_exceeded pause_turn",
    "filtered": "content_filter content_filtered guardrail_intervened safety recitation blocklist prohibited_content "
    "spii sensitive error_toxic",
    "refused": "refusal",
    ERROR: "error network_error abort insufficient_system_resource malformed_function_call malformed_response "
    "malformed_model_output malformed_tool_use unexpected_tool_call too_many_tool_calls missing_thought_signature",
}
_CODES = {reason: code for code, reasons in _REASONS.items() for reason in reasons.split()}
_WORDS = {"cut_off": "was cut off", "filtered": "was filtered", "refused": "is a refusal", ERROR: "ended in an error"}
# Nearly every reply has none of these, and is let through at one look.
_TELLING = {field.partition(".")[0] for field in (*_REASON_FIELDS, *_BLOCK_FIELDS, *ERROR_FIELDS, "refusal")}


def is_blank(value: Any) -> bool:
    """Zero and false are answers."""
    return not value.strip() if isinstance(value, str) else value in (MISSING, None, [], {})


def failure_in(envelopes: Sequence[Mapping[str, Any]], answer: Any, subject: str = "The reply") -> Failure | None:
    """Why `answer` is no whole answer, by what the objects around it say. The failure is the agent's."""
    telling = [envelope for envelope in envelopes if not _TELLING.isdisjoint(envelope)]
    if not telling:
        return None
    errors = _given(telling, ERROR_FIELDS)
    causes = [(_CODES.get(str(value).lower()), field, value) for field, value in _given(telling, _REASON_FIELDS)]
    causes += [("filtered", *said) for said in _given(telling, _BLOCK_FIELDS)]
    if is_blank(answer):
        causes += [("refused", *said) for said in _given(telling, ["refusal"])]
    detail = f": {show(errors[0][1])}" if errors else "."
    for code, field, value in causes:
        if code:
            return Failure(code, "agent", f"{subject} {_WORDS[code]} ({field}: {show(value)}){detail}")
    if errors and is_blank(answer):
        return Failure(ERROR, "agent", f"{subject} carries an error and no answer{detail}")
    return None


def _given(envelopes: Sequence[Mapping[str, Any]], fields: Sequence[str]) -> list[tuple[str, Any]]:
    found = [(field, lookup(envelope, field.split("."))) for field in fields for envelope in envelopes]
    return [(field, value) for field, value in found if value and not is_blank(value)]
