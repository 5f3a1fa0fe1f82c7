"""An agent's draft."""

from typing import Any, Self

from pydantic import Field, model_validator

from models.shapes.agents import Capability, Config, Target, Tool, with_shorthands
from models.shapes.base import Id, Label, Reply, Request


class DraftChange(Request):
    """Only what is given changes. `target`, `image`, `capabilities` and `tools` are for admins."""

    based_on: Id | None = Field(default=None, description="Keep the edits on top of this version; null follows live.")
    config: Config = Field(default=Config(), description="Keys to set; the others stay.")
    remove: list[str] = Field(default=[], max_length=1000, description="Config keys to drop, such as `prompts.old`.")
    target: Target | None = None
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
