"""What an eval file may say. What the server's API defines, such as `require`, is left for the server to check."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Function = Annotated[str, Field(pattern=r"^.+:[\w.]+$")]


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
    kind: Literal["code", "metric"] = "code"
    python: Function = Field(examples=["checks.py:polite"])
    files: list[str] = Field(default=[], description="Data that it reads. An edit to these also raises its version.")
    config: dict[str, Any] = {}


class PythonWorld(Part):
    python: Function = Field(examples=["shop.py:Shop"])
    files: list[str] = Field(default=[], description="Data that it reads. An edit to these counts as one to its code.")


class VariantPart(Part):
    label: str | None = None
    override: Config = Config.model_construct()


class SweepPart(Part):
    grid: dict[str, list[Any]] = Field(
        default={}, description="A prompt is text, or `{file: path}`.", examples=[{"params.k": [1, 5, 20]}]
    )
    variants: list[VariantPart] = []
    goal: str | None = None
    race: bool = True
    max_cost: float | None = None


class EvalPart(Part):
    name: str
    title: str | None = None
    dataset: str
    columns: dict[str, Any] | None = None
    sheet: str | None = None
    header: bool = Field(default=True, description="False if the dataset's first row is already a case.")
    header_row: int | None = Field(default=None, ge=1, description="The line that names the dataset's columns.")
    encoding: str | None = Field(default=None, examples=["windows-1252"])
    separator: Literal[",", ";", "|", "\t"] | None = None
    evaluators: list[Any] = Field(min_length=1)
    capability: str | None = None
    mapping: dict[str, Any] | None = None
    repeats: int = Field(default=1, ge=1, le=10)
    concurrency: int | None = Field(default=None, ge=1, le=1000)
    live_tools: bool = False
    world: Any = None
    user: dict[str, Any] | None = Field(default=None, description="Each item is then a scenario, which a model plays.")
    require: dict[str, Any] = {}
    goal: str | None = Field(default=None, description="The score or metric that gives the verdict.")
    sweep: SweepPart | None = Field(default=None, description="What `shipworthy sweep` tries.")


class MonitorPart(Part):
    model_config = ConfigDict(extra="allow")

    name: str
    evaluators: list[Any] = Field(min_length=1)


class FileSpec(Part):
    project: str | None = Field(
        default=None, description="Names this file's rows on a server; by default, its repository and path."
    )
    agent: AgentPart
    models: list[dict[str, Any]] = []
    evals: list[EvalPart] = []
    tests: list[dict[str, Any]] = []
    monitors: list[MonitorPart] = []

    def with_evaluators(self) -> dict[str, Sequence[EvalPart | MonitorPart]]:
        """The parts that list evaluators, by their key in the file."""
        return {"evals": self.evals, "monitors": self.monitors}
