"""The model registry."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from models.shapes.base import Label, PerMinute, Reply, Request, Url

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


class ModelSettings(Request):
    model: Label = Field(description="litellm's name for it, such as `openai/gpt-4o-mini`.")
    api_base: Url | None = None
    api_key: Secret | None = Field(default=None, description="Encrypted at rest, and never returned.")
    options: dict[ProviderOption, Secret] = Field(default={}, description="Kept as secret as the key.")
    input_price: Price | None = None
    output_price: Price | None = None
    requests_per_minute: PerMinute | None = None


class NewModel(ModelSettings):
    name: Label


class ModelView(Reply):
    name: str
    model: str
    api_base: str | None
    has_credentials: bool
    input_price: float | None
    output_price: float | None
    requests_per_minute: int | None
    created_at: datetime
