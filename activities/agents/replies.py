"""Reading what an agent sent back. Nothing in it can be trusted to be well formed."""

from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from activities.finish_reasons import ERROR_FIELDS, failure_in, is_blank
from models import jsontext
from scoring.values import MISSING, lookup, show
from services.experiments.results import Answer, Failure

NOT_FINITE = "NaN or Infinity in the reply was stored as null."
# What the body of an error may hold without holding an answer.
_STATUS_FIELDS = (*ERROR_FIELDS, "status", "code", "type", "ok", "success", "id", "request_id")
Tokens = Annotated[int, Field(ge=0, le=10**12)] | None


class _Usage(BaseModel):
    model: Annotated[str, Field(max_length=500)] | None = None
    input_tokens: Tokens = None
    output_tokens: Tokens = None
    cost: Annotated[float, Field(ge=0, le=10**9)] | None = None


class _Hold(BaseModel):
    key: str = "hold"
    question: str = ""
    item: Any = None


class _ContractReply(BaseModel):
    output: Any = None
    hold: _Hold | None = None
    image: str | None = None
    usage: Annotated[list[_Usage], Field(max_length=1000)] | None = None
    read: Annotated[list[str], Field(max_length=1000)] | None = None
    rounds: Annotated[int, Field(ge=1, le=10**6)] | None = None

    def spent(self) -> list[dict[str, Any]]:
        return [entry.model_dump(exclude_none=True) for entry in self.usage or ()]


class _FailureReply(_ContractReply):
    error: Any = None
    host_stopped: bool = False


def failed(code: str, message: str, fault: str = "agent") -> Answer:
    return Answer(failure=Failure(code, fault, message))


def read_reply(body: bytes, image: str | None, output_path: list[str] | None) -> Answer:
    """`output_path` is for an existing endpoint; None means that the reply follows the agent contract."""
    try:
        reply, changed = jsontext.loads_lenient(body)
    except ValueError as problem:
        return failed("malformed_reply", f"The reply is not JSON that we can read ({problem}): {excerpt(body)}")
    answer = _by_contract(reply, image) if output_path is None else _by_path(reply, output_path)
    if changed:
        answer.notes.append(NOT_FINITE)
    return answer


def read_failure(body: bytes, lead: str, image: str | None) -> Answer:
    """A reply that is no success may still say why, what was spent by then, and which config was read."""
    try:
        reply = _FailureReply.model_validate_json(body)
    except ValidationError:
        reply = _FailureReply()
    if misfiled := _of_another_image(reply, image):
        return misfiled
    said = reply.error[:500] if isinstance(reply.error, str) and reply.error else excerpt(body)
    answer = failed("host_stopped", said, "platform") if reply.host_stopped else failed("http_error", f"{lead}: {said}")
    answer.usage, answer.read = reply.spent(), reply.read
    return answer


def excerpt(body: bytes) -> str:
    return body[:500].decode(errors="replace") or "(empty)"


def _by_path(reply: Any, path: list[str]) -> Answer:
    if failure := _failure_around(reply, path):
        return Answer(failure=failure)
    output = lookup(reply, path)
    if output is MISSING:
        return failed("malformed_reply", f"The reply has nothing at {'.'.join(path)}: {show(reply)}")
    return Answer(output=output)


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


def _by_contract(reply: Any, image: str | None) -> Answer:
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
    answer = Answer(output, hold, failure, usage=read.spent(), read=read.read, rounds=read.rounds)
    return _of_another_image(read, image) or answer


def _of_another_image(reply: _ContractReply, image: str | None) -> Answer | None:
    if not image or not reply.image or reply.image == image:
        return None
    # Not counted against the version: its code never ran.
    message = f"The endpoint runs image {show(reply.image)}, but this version is image {show(image)}."
    return Answer(failure=Failure("wrong_image", "platform", message), usage=reply.spent())
