"""Sweeps: the request that starts one, and its ranking."""

from datetime import datetime
from itertools import product
from math import prod
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from models.enums import ExperimentStatus
from models.schemas.agents import Config
from models.schemas.base import Id, Json, Label, Reply, Request
from models.schemas.evals import Repeats
from models.schemas.experiments import Hosts, Interval, NewExperiment

MOST_VARIANTS = 50


class NewVariant(Request):
    override: Config | None = Field(default=None, description="Null runs the version as it is.")
    label: Label | None = Field(default=None, description="By default, what it changes.")


class NewSweep(Request):
    grid: dict[str, Annotated[list[Json], Field(min_length=1)]] = Field(
        default={}, description="Each mix of these values is a variant.", examples=[{"params.k": [1, 5, 20]}]
    )
    labels: dict[str, list[Label]] = Field(default={}, description="For a key of the grid, a name for each value.")
    variants: list[NewVariant] = Field(default=[], description="Further variants, one by one.")
    goal: Label | None = Field(default=None, description="What they are ranked by. By default the eval's goal.")
    race: bool = Field(default=True, description="Drop a variant once it is shown to be worse than another.")
    version: Id | None = Field(default=None, description="By default the live one.")
    repeats: Repeats | None = None
    concurrency: int = Field(default=8, ge=1, le=1000, description="Agent calls at once, for all variants together.")
    max_cost: Annotated[float, Field(gt=0)] | None = Field(default=None, description="USD, for all variants together.")
    seed: Annotated[int, Field(ge=0, lt=2**53)] | None = Field(default=None, description="Fixes the order of items.")
    endpoint: Id | None = Field(default=None, description="The endpoint to try first.")
    hosts: Hosts = None

    @model_validator(mode="after")
    def _can_be_run(self) -> Self:
        for name, values in self.grid.items():
            group, _, key = name.partition(".")
            if group not in Config.model_fields or not key:
                raise ValueError(f"has the key {name!r} in `grid`; write models.KEY, prompts.KEY or params.KEY")
            if group != "params" and not all(isinstance(value, str) for value in values):
                raise ValueError(f"needs text for each value of {name}")
        for name, labels in self.labels.items():
            if len(labels) != len(self.grid.get(name, ())):
                raise ValueError(f"needs one label for each value that `grid` has for {name}")
        count = bool(self.grid) * prod(map(len, self.grid.values())) + len(self.variants)
        if not 2 <= count <= MOST_VARIANTS:
            raise ValueError(f"needs 2 to {MOST_VARIANTS} variants in `grid` and `variants`, but has {count}")
        return self

    def mixes(self) -> list[dict[str, int]]:
        """The grid's variants, each as the place of its value for every key."""
        places = product(*(range(len(values)) for values in self.grid.values()))
        return [dict(zip(self.grid, mix, strict=True)) for mix in places if mix]

    def options(self) -> NewExperiment:
        """What all of its experiments are started with."""
        return NewExperiment(**self.model_dump(include=set(NewExperiment.model_fields)))


class VariantView(Reply):
    experiment: str
    name: str = Field(description="Its label, or else what it changes.")
    override: dict[str, Any]
    rank: int | None = Field(description="From 1. Null until the sweep has ended.")
    best: bool = Field(description="It was not shown to be worse than any other.")
    beaten_by: str | None = Field(description="The name of the variant that it was dropped for.")
    standing: str = Field(description="The same in words.", examples=["beaten by k=5"])
    status: ExperimentStatus
    items: int = Field(description="How many it ran. Variants that ran different numbers have figures of their own.")
    missing: int = Field(description="Runs that gave an error, or on which an evaluator broke.")
    value: float | None = Field(description="Of the goal.")
    interval: Interval | None
    text: str = Field(description="The value, as reports show it.")
    interval_text: str
    cost_per_item: float | None
    p95_duration: float | None


class SweepView(Reply):
    id: str
    status: ExperimentStatus
    message: str = Field(description="How far it is, or what it found, in words.")
    eval: str | None
    agent: str
    version: int
    branch: str | None
    goal: str
    lower_is_better: bool
    race: bool
    best: list[dict[str, Any]] = Field(description="The overrides not shown to be worse, best first. Empty at first.")
    variants: list[VariantView] = Field(description="By rank.")
    items: int
    runs: int = Field(description="What all variants would take without a race.")
    agent_calls: int
    cost: float | None = Field(description="USD, agent and judge together. Null when that of any call is unknown.")
    max_cost: float | None
    started_by: str
    created_at: datetime
    finished_at: datetime | None
