"""What a relay's host sends over its WebSocket. Bodies are in base64."""

from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from models.shapes.base import Headers, Label, Name, Reply, Request, Url

Key = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
Base64 = Annotated[str, Field(pattern=r"^(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$")]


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
    body: Base64 = ""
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
