"""The work that is timed, and how it is set up in Shipworthy."""

import json
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.stand_in import StandIn, answer_to, stand_in
from tests.support.api import Api
from tests.support.server import Server

T = TypeVar("T")

CONTAINS = "answer"
PATTERN = r"The answer to .* is \d+\."
RUBRIC = "The answer is clear."
RULES = [
    {"name": "equals", "kind": "reference", "config": {"fields": "all"}},
    {
        "name": "rules",
        "kind": "assertion",
        "config": {
            "checks": [
                {"name": "contains", "path": "output", "op": "contains", "value": CONTAINS},
                {"name": "pattern", "path": "output", "op": "matches", "value": PATTERN},
            ]
        },
    },
]
JUDGE = {
    "name": "judge",
    "kind": "ai_judge",
    "config": {"model": "judge", "criteria": [{"name": "quality", "rubric": RUBRIC}]},
}


@dataclass(frozen=True)
class Workload:
    items: int
    repeats: int = 1
    concurrency: int = 64
    agent_seconds: float = 0
    judged: bool = False
    # Added to each input, and so to its expected answer and its output.
    padding_bytes: int = 0

    @property
    def runs(self) -> int:
        return self.items * self.repeats

    def cases(self) -> list[dict[str, str]]:
        padding = "".join(random.Random(0).choices("abcdefghijklmnopqrstuvwxyz    ", k=self.padding_bytes))
        questions = (f"question {padding}{number}" for number in range(self.items))
        return [{"input": question, "expected": answer_to(question)} for question in questions]

    def json_lines(self) -> str:
        return "".join(json.dumps(case) + "\n" for case in self.cases())


OVERHEAD = Workload(2000)
JUDGED = Workload(500, repeats=2, concurrency=200, agent_seconds=1, judged=True)
SMALL = Workload(20)
SMALL_JUDGED = Workload(20, agent_seconds=1, judged=True)
LARGE = Workload(500, padding_bytes=20_000)


@contextmanager
def rig() -> Iterator[tuple[Server, StandIn]]:
    """A server on default settings, and the stand-in."""
    with tempfile.TemporaryDirectory() as folder, stand_in() as agent, Server(Path(folder) / "home") as server:
        yield server, agent


def timed(work: Callable[[], T]) -> tuple[float, T]:
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def set_up(server: Server, agent: StandIn, workload: Workload, **behaviour: Any) -> Api:
    """The eval `answers`, in an environment of its own: the agent's speed is not known there yet."""
    api: Api = server.new_environment()
    if workload.judged:
        api.add_model(agent.model_url, input_price=1, output_price=1)
    url = agent.agent_url(seconds=workload.agent_seconds, **behaviour)
    version = {"capabilities": [{"name": "answer", "input_schema": {"type": "string", "minLength": 1}}]}
    api.add_eval(
        url, workload.cases(), [*RULES, JUDGE] if workload.judged else RULES, version, repeats=workload.repeats
    )
    return api


def run(api: Api, workload: Workload) -> tuple[float, dict[str, Any]]:
    """From the request that starts the experiment to the reply that holds its summary."""

    def to_the_end() -> dict[str, Any]:
        return dict(api.get(f"/experiments/{api.start(concurrency=workload.concurrency)}", wait=3600))

    seconds, experiment = timed(to_the_end)
    if experiment["summary"]["items_passed"] != workload.items:
        raise RuntimeError(f"Not every item passed: {experiment['summary']}")
    return seconds, experiment
