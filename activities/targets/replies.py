"""Reading what an agent or a model sent back. Nothing in it can be trusted to be well formed.

Providers, and the endpoints that pass their replies on, answer 200 when they cut a reply off, filter it or refuse.
They say so in fields beside the answer, each under its own names.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError, model_validator

from models import jsontext
from models.enums import Fault
from models.usage import ModelUsage
from scoring.values import MISSING, lookup, show
from services.runs.answers import Answer, Failure, Usage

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
NOT_FINITE = "NaN or Infinity in the reply was stored as null."
# What the body of an error may hold without holding an answer.
_STATUS_FIELDS = (*ERROR_FIELDS, "status", "code", "type", "ok", "success", "id", "request_id")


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


class _Hold(BaseModel):
    key: str = "hold"
    question: str = ""
    item: Any = None


class _ContractReply(BaseModel):
    output: Any = None
    hold: _Hold | None = None
    image: str | None = None
    usage: Annotated[list[ModelUsage], Field(max_length=1000)] | None = None
    read: Annotated[list[str], Field(max_length=1000)] | None = None
    time_to_first_token: Annotated[float, Field(ge=0, le=10**6)] | None = None
    rounds: Annotated[int, Field(ge=1, le=10**6)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _one_call(cls, reply: Any) -> Any:
        """Providers give the usage of their one call as an object, and name its model beside it."""
        if isinstance(reply, dict) and isinstance(usage := reply.get("usage"), dict):
            model = reply.get("model")
            return reply | {"usage": [{"model": model if isinstance(model, str) else None, **usage}]}
        return reply

    # Checked apart from the rest, so that a fault in them costs only the trace.
    spans: Any = None

    def spent(self) -> list[dict[str, Any]]:
        return [entry.model_dump(exclude_none=True) for entry in self.usage or ()]


class _FailureReply(_ContractReply):
    error: Any = None
    host_stopped: bool = False
    traceback: Any = None


def failed(code: str, message: str, fault: Fault = "agent") -> Answer:
    return Answer(failure=Failure(code, fault, message))


def read_reply(body: bytes, image: str | None, output_path: list[str] | None) -> Answer:
    """`output_path` is for an existing endpoint; None means that the reply follows the agent contract."""
    try:
        reply, changed = jsontext.loads_lenient(body)
    except ValueError as problem:
        advice = ' For an endpoint that answers in plain text, set output_path to "".' if output_path is None else ""
        return failed(
            "malformed_reply", f"The reply is not JSON that we can read ({problem}).{advice} It is: {excerpt(body)}"
        )
    answer = by_contract(reply, image) if output_path is None else _by_path(reply, output_path)
    if changed:
        answer.notes.append(NOT_FINITE)
    return answer


def read_failure(body: bytes, lead: str, image: str | None) -> Answer:
    """A reply that is no success may still say why, what was spent by then, and which config was read."""
    try:
        reply = _FailureReply.model_validate(jsontext.loads_lenient(body)[0])
    except ValueError:
        reply = _FailureReply()
    if misfiled := _of_another_image(reply, image):
        return misfiled
    said = reply.error[:500] if isinstance(reply.error, str) and reply.error else excerpt(body)
    traceback = reply.traceback if isinstance(reply.traceback, str) else None
    failure = Failure("http_error", "agent", f"{lead}: {said}", traceback)
    if reply.host_stopped:
        failure = Failure("host_stopped", "platform", said)
    return Answer(failure=failure, usage=reply.spent(), read=reply.read, sent_spans=reply.spans)


def status_in_words(status: int, location: str) -> str:
    """A redirect's address is given without its credentials and query, which may repeat our keys."""
    if not (300 <= status < 400 and location):
        return str(status)
    address = re.sub(r"(?<=//)[^/]*@|[?#].*", "", location[:2000]).encode("ascii", "replace").decode()
    return f"{status}, a redirect to {address}. Redirects are not followed, so use that address if it is the right one"


def excerpt(body: bytes) -> str:
    return body[:500].decode(errors="replace") or "(empty)"


def _by_path(reply: Any, path: list[str]) -> Answer:
    output, failure = lookup(reply, path), _failure_around(reply, path)
    if output is MISSING and not failure:
        failure = Failure("malformed_reply", "agent", f"The reply has nothing at {'.'.join(path)}: {show(reply)}")
    return Answer(None if failure else output, failure=failure, usage=usage_in(reply))


def usage_in(reply: Any) -> Usage:
    """Of an endpoint that knows nothing of us. Its `usage` may mean something else, so only token counts are taken."""
    if not isinstance(reply, dict):
        return []
    usage = reply.get("usage") or reply.get("usageMetadata") or reply.get("usage_metadata")
    try:
        read = _ContractReply.model_validate({"usage": usage, "model": reply.get("model") or reply.get("modelVersion")})
    except ValidationError:
        return []
    return [entry for entry in read.spent() if "input_tokens" in entry]


def _failure_around(reply: Any, path: list[str]) -> Failure | None:
    """What the objects on the way to the output say of it. An output that is the whole reply speaks for itself."""
    answer = lookup(reply, path)
    if path:
        around = [path[:depth] for depth in range(len(path))]
    elif isinstance(reply, dict):
        around = [[], ["choices", "0"], ["candidates", "0"]]
        answer = [value for field, value in reply.items() if field not in _STATUS_FIELDS and not is_blank(value)]
    else:
        return None
    return failure_in([found for parts in around if isinstance(found := lookup(reply, parts), dict)], answer)


def by_contract(reply: Any, image: str | None) -> Answer:
    asks = isinstance(reply, dict) and reply.get("hold") is not None
    failure = None if asks else _failure_around(reply, ["output"])
    if not (failure or asks or (isinstance(reply, dict) and "output" in reply)):
        return failed("malformed_reply", f'The reply needs "output" or "hold", but is {show(reply)}')
    try:
        read = _ContractReply.model_validate(reply)
    except ValidationError as problem:
        first = problem.errors(include_input=False)[0]
        return failed("malformed_reply", f"In the reply, {'.'.join(map(str, first['loc']))}: {first['msg']}.")
    hold = dict(read.hold) if read.hold else None
    output = None if failure else read.output
    answer = Answer(
        output, hold, failure, usage=read.spent(), read=read.read, rounds=read.rounds, sent_spans=read.spans
    )
    answer.time_to_first_token = read.time_to_first_token
    return _of_another_image(read, image) or answer


def _of_another_image(reply: _ContractReply, image: str | None) -> Answer | None:
    if not image or not reply.image or reply.image == image:
        return None
    # Not counted against the version: its code never ran.
    message = f"The endpoint runs image {show(reply.image)}, but this version is image {show(image)}."
    return Answer(failure=Failure("wrong_image", "platform", message), usage=reply.spent())
