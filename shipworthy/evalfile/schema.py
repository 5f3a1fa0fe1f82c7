"""What an eval file may say. The server checks what only it can know, such as an evaluator's config."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Function = Annotated[str, Field(pattern=r"^.+:[\w.]+$")]
Share = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]
Limit = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class Config(Part):
    models: dict[str, str] = {}
    prompts: dict[str, Any] = Field(default={}, description="Each is text, or `{file: path}`.")
    params: dict[str, Any] = {}


class AgentPart(Part):
    name: str
    python: Function | None = Field(default=None, examples=["agent.py:agent"])
    command: str | list[str] | None = None
    url: str | None = None
    prompt: Any = None
    env_file: str | None = None
    image: str | None = None
    config: Config = Config.model_construct()
    capabilities: list[str | dict[str, Any]] | None = None
    tools: list[dict[str, Any]] | None = None
    headers: dict[str, str] | None = None
    template: Any = None
    output_path: str | None = None
    timeout: float | None = None
    patience: float | None = None

    @model_validator(mode="after")
    def _one_way_to_call(self) -> Self:
        if sum(way is not None for way in (self.python, self.command, self.url, self.prompt)) != 1:
            raise ValueError("give exactly one of python, command, url and prompt")
        if self.image and (self.python or self.command):
            raise ValueError("leave out `image`: that of a hosted agent is the hash of its folder")
        return self


class PythonEvaluator(Part):
    name: str
    kind: Literal["code"] = "code"
    python: Function = Field(examples=["checks.py:polite"])
    files: list[str] = Field(default=[], description="Data that it reads. An edit to these also raises its version.")
    config: dict[str, Any] = {}


class Require(Part):
    items_passed: Share | None = Field(
        default=None, description="The share of all items that must pass. Without `scores` or `no_regression`: all."
    )
    scores: dict[str, Share] = Field(default={}, description="For each score, the share of runs that must pass it.")
    cost: Limit | None = Field(default=None, description="The most that the agent may cost over all runs, in USD.")
    cost_per_item: Limit | None = Field(default=None, description="The same for one item, with its repeats.")
    p95: Limit | None = Field(default=None, description="The seconds within which 95% of runs must end.")
    no_regression: bool = Field(default=False, description="Not worse than the baseline, and no must-pass item broke.")


class EvalPart(Part):
    name: str
    title: str | None = None
    dataset: str
    columns: dict[str, Any] | None = None
    sheet: str | None = None
    evaluators: list[Any] = Field(min_length=1)
    capability: str | None = None
    mapping: dict[str, Any] | None = None
    repeats: int = Field(default=1, ge=1, le=10)
    concurrency: int | None = Field(default=None, ge=1, le=1000)
    live_tools: bool = False
    require: Require = Field(default_factory=Require)


class FileSpec(Part):
    project: str | None = Field(
        default=None, description="Names this file's rows on a server; by default, its repository and path."
    )
    agent: AgentPart
    models: list[dict[str, Any]] = []
    evals: list[EvalPart] = []
    tests: list[dict[str, Any]] = []
