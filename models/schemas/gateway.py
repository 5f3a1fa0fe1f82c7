"""What an agent says to the gateway, and what a relay's host sends over its WebSocket. Bodies are in base64."""

from typing import Annotated, Literal, Self

from pydantic import Field, TypeAdapter, model_validator

from models.schemas.base import Headers, Json, Label, Name, Reply, Request, Url

Key = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
Base64 = Annotated[str, Field(pattern=r"^(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$")]


class ToolRequest(Request):
    name: Label
    arguments: Json = {}
    requires_approval: bool = Field(default=False, description="Ask a person, even if the version does not say so.")


class ToolOutcome(Request):
    result: Json = None
    error: str | None = None

    @model_validator(mode="after")
    def _one_answer(self) -> Self:
        if self.error is None and "result" not in self.model_fields_set:
            raise ValueError("needs either `result` or `error`")
        return self


class ToolAnswer(Reply):
    """It has `result`, or `error`, or `run` and `call`; the other keys are left out."""

    result: Json = None
    error: str | None = None
    run: bool = Field(default=False, description="Run the tool yourself, then post its result.")
    call: int | None = None
    arguments: Json = Field(default=None, description="With `run`: a person edited them, so use these.")
    hold: Json = Field(default=None, description="With `error`: the tool needs an approval. Reply with this hold.")


class RelayAdvice(Reply):
    needed: bool = Field(description="False only for an admin on the server's own machine.")
    may_share: bool


class Hello(Request):
    """The first message of each connection."""

    kind: Literal["agent", "evaluator"]
    name: Name
    image: Label
    key: Key = Field(description="The same for as long as the host remembers its calls, and never again.")
    shared: bool = False
    gateway_url: Url = Field(description="Where the host offers the gateway to its agent. We never call it.")
    holding: list[Key] = Field(default=[], description="The calls that it has got, and not been told to drop.")


class CallReply(Request):
    type: Literal["reply"]
    id: Key
    outcome: Literal["answered", "away", "refused", "timeout", "broke", "lost"]
    status: int = 0
    retry_after: str | None = None
    content_type: str = "application/json"
    location: str = ""
    body: Base64 = ""
    arrivals: list[Annotated[list[Annotated[float, Field(ge=0)]], Field(min_length=2, max_length=2)]] = Field(
        default=[], max_length=2000, description="How many bytes of the body had come by which second."
    )
    seconds: float = Field(default=0, ge=0, le=10**6)
    stalled: float = Field(default=0, ge=0, le=10**9, description="Further seconds in which the host stood still.")


class GatewayRequest(Request):
    type: Literal["gateway"]
    id: Key
    method: Annotated[str, Field(pattern=r"^[A-Z]{1,10}$")]
    path: Annotated[str, Field(pattern=r"^/[!-~]*$", max_length=20_000)]
    headers: Headers = {}
    body: Base64 = ""


class Received(Request):
    """The host has the answer to this gateway request, and will not ask again."""

    type: Literal["received"]
    id: Key


class Goodbye(Request):
    type: Literal["goodbye"]


Message = CallReply | GatewayRequest | Received | Goodbye
MESSAGE: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="type")])
