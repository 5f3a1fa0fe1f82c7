"""Agents, their versions, drafts and endpoints, and the model registry."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from models.schemas.base import Headers, Id, Json, Label, Name, PerMinute, Reply, Request, Url
from models.schemas.catalog import EntryView
from models.schemas.targets import AnyTarget, Target, Tool

DEFAULT_CAPABILITY = "answer"
VersionStatus = Literal["live", "previous", "candidate", "retired"]
Price = Annotated[float, Field(ge=0, le=1_000_000, description="USD per million tokens.")]
Secret = Annotated[str, Field(min_length=1, max_length=16_000)]
ProviderOption = Literal[
    "api_version",
    "aws_access_key_id",
    "aws_region_name",
    "aws_secret_access_key",
    "aws_session_token",
    "organization",
    "vertex_location",
    "vertex_project",
]
PARTS = ("target", "image", "capabilities", "tools")


class NewAgent(Request):
    name: Name


class AgentChange(Request):
    require_passing_tests: bool = False
    requests_per_minute: PerMinute | None = None


class AgentView(EntryView):
    live: int | None
    previous: int | None
    require_passing_tests: bool
    requests_per_minute: int | None
    created_at: datetime


class Capability(Request):
    name: Name
    description: str | None = None
    input_schema: Json = None
    output_schema: Json = None


class Config(Request):
    models: dict[Label, Label] = {}
    prompts: dict[Label, str] = {}
    params: dict[Label, Json] = {}


def with_shorthands(config: Config, target: Target | None) -> Config:
    """The config, with the values that were given in the target in their places."""
    config = config.model_copy(deep=True)
    for group, values in (target.shorthands() if target else {}).items():
        for key, value in values.items():
            if value is not None and getattr(config, group).setdefault(key, value) != value:
                raise ValueError(f"the target and the config give different values for `{key}`; keep one")
    return config


class VersionSpec(Request):
    target: AnyTarget
    image: Label | None = None
    capabilities: list[Capability] = Field(default=[], max_length=100, description="By default one, `answer`.")
    config: Config = Config()
    tools: list[Tool] = Field(default=[], max_length=500)

    @model_validator(mode="after")
    def _spell_out(self) -> Self:
        self.config = with_shorthands(self.config, self.target)
        return self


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


class NewHeaders(Request):
    """They replace all of a version's headers, so `{}` removes them."""

    headers: Headers


class Rollback(Request):
    to: Id | None = Field(default=None, description="The version that you mean. No other one then goes live.")


class NewEndpoint(Request):
    """Says where an image answers for the next `ttl` seconds. Send it again to renew it."""

    image: Label
    url: Url
    headers: Headers = {}
    ttl: int = Field(default=60, ge=1, le=86_400)
    stalled: float | None = Field(
        default=None,
        ge=0,
        le=10**9,
        description=(
            "Only for a host that renews every second, also after its code has crashed: the seconds for which it was "
            "frozen since it last did. A call that fails while such a host is silent is not held against the code."
        ),
    )


class Drain(Reply):
    calls: int = Field(description="The production calls that may still be with this endpoint.")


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


class DraftChange(Request):
    """Only what is given changes. `target`, `image`, `capabilities` and `tools` are for admins."""

    based_on: Id | None = Field(default=None, description="Keep the edits on top of this version; null follows live.")
    config: Config = Field(default=Config(), description="Keys to set; the others stay.")
    remove: list[str] = Field(default=[], max_length=1000, description="Config keys to drop, such as `prompts.old`.")
    target: AnyTarget | None = None
    image: Label | None = None
    capabilities: list[Capability] = Field(default=[], max_length=100)
    tools: list[Tool] = Field(default=[], max_length=500)

    @model_validator(mode="after")
    def _spell_out(self) -> Self:
        self.config = with_shorthands(self.config, self.target)
        return self


class DraftView(Reply):
    based_on: int
    changes: list[str] = Field(description="Where it differs from the live version, such as `prompts.system`.")
    version: int | None = Field(description="The version with this content, once there is one.")
    fingerprint: str
    image: str | None
    target: dict[str, Any]
    capabilities: list[dict[str, Any]]
    config: dict[str, Any]
    tools: list[dict[str, Any]]


class Publishing(Request):
    fingerprint: Label | None = Field(default=None, description="Refuse if the draft no longer has this fingerprint.")


class ModelSettings(Request):
    model: Label = Field(description="litellm's name for it, such as `openai/gpt-5.4-mini`.")
    api_base: Url | None = None
    api_key: Secret | None = Field(default=None, description="Encrypted at rest, and never returned.")
    options: dict[ProviderOption, Secret] = Field(default={}, description="Kept as secret as the key.")
    input_price: Price | None = None
    cached_input_price: Price | None = None
    output_price: Price | None = None
    requests_per_minute: PerMinute | None = None


class NewModel(ModelSettings):
    name: Label


class ModelView(EntryView):
    model: str
    api_base: str | None
    has_credentials: bool
    input_price: float | None
    cached_input_price: float | None
    output_price: float | None
    requests_per_minute: int | None
    created_at: datetime
