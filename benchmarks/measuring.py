"""Numeric scores beside boolean ones, and a sweep: `python -m benchmarks.measuring [RUNS]`."""

import random
import sys

from benchmarks.stand_in import StandIn
from benchmarks.workloads import rig, timed
from tests.support.api import Api
from tests.support.server import Server

FIELDS = "abcde"
KINDS = {
    "five boolean scores": {"kind": "reference", "config": {"fields": list(FIELDS)}},
    "five numeric scores": {"kind": "reference", "config": {"fields": list(FIELDS), "partial": True}},
    "77 classes": {"kind": "classification", "config": {"output": "output.label", "expected": "expected.label"}},
}


def _answer(rng: random.Random, number: int) -> dict[str, object]:
    label = number % 77 if rng.random() < 0.9 else rng.randrange(77)
    return {"label": label} | {field: [rng.random() < 0.9 for _ in range(1 + number % 3)] for field in FIELDS}


def set_up(server: Server, agent: StandIn, items: int, evaluator: dict[str, object]) -> Api:
    """The agent echoes its input, which is mostly right."""
    api: Api = server.new_environment()
    rng = random.Random(0)
    cases = [
        {"input": _answer(rng, number), "expected": _answer(rng, number), "metadata": {"part": number % 5}}
        for number in range(items)
    ]
    version = {"config": {"params": {"k": 0}}}
    api.add_eval(f"{agent.url}/echo", cases, [{"name": "e", **evaluator}], version, require={"no_regression": True})
    return api


def measure(api: Api, runs: int, name: str) -> None:
    """The second experiment is also compared with the first, and gated, before it ends."""
    timings = [timed(lambda: api.get(f"/experiments/{api.start(concurrency=64)}", wait=3600)) for _ in range(2)]
    first, second = (f"/experiments/{experiment['id']}" for _, experiment in timings)
    print(f"{name}: {', '.join(f'{runs / seconds:,.0f}' for seconds, _ in timings)} runs/s")
    reads = {
        "summary": second,
        "comparison": f"{second}/compare",
        "comparison with another": f"{first}/compare?with={timings[1][1]['id']}",
        "report": f"{second}/report",
        "slices": f"{second}/slices?by=part",
    }
    if "numeric" in name:
        reads |= {f"runs by {sort}": f"{second}/runs?score=a&sort={sort}" for sort in ("value", "change")}
    for what, read in reads.items():
        once, again = (timed(lambda read=read: api.get(read))[0] * 1000 for _ in range(2))
        print(f"  {what}: {once:.0f} ms, then {again:.0f} ms", flush=True)


def sweep(api: Api) -> None:
    """Of equal variants, so that a race saves nothing and shows only what it costs."""
    for race in (False, True):
        request = {"grid": {"params.k": list(range(12))}, "race": race, "concurrency": 64}
        seconds, found = timed(
            lambda request=request: api.get(f"/sweeps/{api.post('/evals/answers/sweeps', **request)['id']}", wait=3600)
        )
        print(f"12 variants of 1,000 items, {race=}: {found['agent_calls'] / seconds:,.0f} runs/s")


if __name__ == "__main__":
    size = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    with rig() as parts:
        sweep(set_up(*parts, 1000, KINDS["five numeric scores"]))
        for kind, chosen in KINDS.items():
            measure(set_up(*parts, size, chosen), size, kind)
