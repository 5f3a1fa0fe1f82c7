"""Agents, versions and endpoints."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from models.shapes.base import Headers, Json, Label, Name, PerMinute, Reply, Request, Url

DEFAULT_CAPABILITY = "answer"
VersionStatus = Literal["live", "previous", "candidate", "retired"]


class NewAgent(Request):
    name: Name


class AgentChange(Request):
    require_passing_tests: bool = False
    requests_per_minute: PerMinute | None = None


class AgentView(Reply):
    name: str
    live: int | None
    previous: int | None
    require_passing_tests: bool
    requests_per_minute: int | None
    created_at: datetime


class HttpTarget(Request):
    """An endpoint that speaks the agent contract or, with `template` or `output_path`, any JSON endpoint."""

    kind: Literal["http"]
    url: Url | None = Field(default=None, description="Optional for an image that registers its own endpoints.")
    headers: Headers = {}
    template: Json = Field(default=None, description='The request body, such as `{"q": "{{ input.question }}"}`.')
    output_path: Annotated[str, Field(max_length=500)] | None = Field(
        default=None, description="Where the reply holds the answer, such as `choices.0.text`; empty for all of it."
    )
    timeout: float = Field(default=120, gt=0, le=3600, description="Seconds that one call may take.")
    patience: float = Field(default=60, ge=0, le=3600, description="Seconds to wait for an agent that is down or busy.")


Target = HttpTarget


class Capability(Request):
    name: Name
    description: str | None = None
    input_schema: Json = None
    output_schema: Json = None


class Config(Request):
    models: dict[Label, Label] = {}
    prompts: dict[Label, str] = {}
    params: dict[Label, Json] = {}


class Tool(Request):
    name: Label
    description: str | None = None
    parameters: Json = None
    read_only: bool = False


class VersionSpec(Request):
    target: Target
    image: Label | None = None
    capabilities: list[Capability] = Field(default=[], max_length=100, description="By default one, `answer`.")
    config: Config = Config()
    tools: list[Tool] = Field(default=[], max_length=500)


class VersionView(Reply):
    version: int
    status: VersionStatus
    fingerprint: str
    image: str | None
    target: dict[str, Any]
    capabilities: list[dict[str, Any]]
    config: dict[str, Any]
    tools: list[dict[str, Any]]
    created_by: str
    created_at: datetime


class NewEndpoint(Request):
    """Says where an image answers for the next `ttl` seconds. Send it again to renew it."""

    image: Label
    url: Url
    headers: Headers = {}
    ttl: int = Field(default=60, ge=1, le=86_400)


class EndpointView(Reply):
    id: int
    url: str
    expires_at: datetime | None


class DeploymentView(Reply):
    version: int
    replaced: int | None
    action: str
    by: str
    created_at: datetime
