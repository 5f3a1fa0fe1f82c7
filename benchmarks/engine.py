"""The engine alone: its overhead, how well it keeps slots full, and how it holds up at size.

python -m benchmarks.engine [overhead] [judged] [tail] [duration] [behind] [items] [large] [cost]
"""

import heapq
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from statistics import median
from typing import Any

import psutil

from benchmarks.stand_in import StandIn
from benchmarks.workloads import JUDGED, OVERHEAD, SMALL, Workload, rig, run, set_up, timed
from tests.support.api import Api
from tests.support.server import Server, eventually


def overhead(server: Server, agent: StandIn) -> None:
    for workload in (OVERHEAD, Workload(20_000)):
        rates = [workload.runs / run(set_up(server, agent, workload), workload)[0] for _ in range(3)]
        print(f"{workload.runs:,} runs of an instant agent: {', '.join(f'{rate:,.0f}' for rate in rates)} runs/s")


def judged(server: Server, agent: StandIn) -> None:
    api = set_up(server, agent, JUDGED)
    wait_for_model_workers(server)
    print("1,000 judged runs:", ", ".join(f"{run(api, JUDGED)[0]:.1f} s" for _ in range(3)))


def cost(server: Server, agent: StandIn) -> None:
    """What one run takes of each process and of the disk."""
    kinds = {
        "in packs, with rules": (Workload(20_000), None),
        "in packs, with a judge": (Workload(4000, concurrency=200, judged=True), None),
        "a child each, with rules": (Workload(300), 1),
    }
    for name, (workload, pack_size) in kinds.items():
        api = set_up(server, agent, workload)
        if workload.judged:
            wait_for_model_workers(server)
        before = _used(server)
        api.run(concurrency=workload.concurrency, pack_size=pack_size)
        each = {part: (used - before[part]) / workload.runs for part, used in _used(server).items()}
        print(f"a run {name}:", ", ".join(f"{part} {amount:.2f}" for part, amount in each.items()))


def _used(server: Server) -> Counter[str]:
    used = Counter({"database kB": server.sql("SELECT pg_database_size(current_database())")[0][0] / 1000})
    for name, pid in server.info()["children"].items():
        for process in [psutil.Process(pid), *psutil.Process(pid).children()]:
            used[f"{name.partition('-')[0]} CPU ms"] += sum(process.cpu_times()[:4]) * 1000
    return used


def wait_for_model_workers(server: Server) -> None:
    def all_up() -> bool:
        started = sum(name.startswith("model") for name in server.info()["children"])
        return bool(started) and server.sql("SELECT count(*) FROM workers WHERE role = 'model'") == [(started,)]

    eventually(all_up)


def ideal_seconds(latencies: list[float], slots: int) -> float:
    """A scheduler that costs nothing, given the calls in the same order."""
    free_at = [0.0] * slots
    for latency in latencies:
        heapq.heapreplace(free_at, free_at[0] + latency)
    return max(free_at)


def tail(server: Server, agent: StandIn) -> None:
    for workload in (
        Workload(1000, concurrency=200, agent_seconds=1),
        Workload(2500, concurrency=100, agent_seconds=1),
    ):
        api = set_up(server, agent, workload, sigma=0.8)
        for speed in ("unknown", "known"):
            agent.take_counts()
            seconds, seen = run(api, workload)[0], agent.take_counts()
            ideal = ideal_seconds(seen["latencies"], workload.concurrency)
            print(
                f"{workload.runs:,} long-tailed runs, speed {speed}: {seconds:.1f} s, "
                f"{seconds / ideal:.2f}x the ideal; at most {seen['most_in_flight']} of {workload.concurrency} at once"
            )


def duration(server: Server, agent: StandIn) -> None:
    workload = Workload(1000, concurrency=200, agent_seconds=1)
    api = set_up(server, agent, workload)
    experiment = run(api, workload)[1]
    typical = median(each["duration"] for each in api.runs(experiment))
    print(f"a 1 s agent, 200 at once: median {typical:.3f} s, p95 {experiment['summary']['p95_duration']:.3f} s")


def behind(server: Server, agent: StandIn) -> None:
    huge, small = set_up(server, agent, Workload(100_000)), set_up(server, agent, SMALL, name="small")
    started = huge.start(concurrency=200)
    time.sleep(3)
    began = time.time()
    seconds = run(small, SMALL)[0]
    first_call = agent.take_counts()["first_call"]["small"] - began
    cancelling = timed(lambda: huge.post(f"/experiments/{started}/cancel"))[0]
    print(f"20 runs behind 100,000: first call after {first_call:.2f} s, done after {seconds:.2f} s")
    print(f"cancelling the 100,000: {cancelling:.2f} s")


def items(server: Server, agent: StandIn) -> None:
    for count in (10_000, 100_000):
        _items(set_up(server, agent, Workload(count)), Workload(count))


def _items(api: Api, workload: Workload) -> None:
    api.post("/datasets", name="imported")
    file = workload.json_lines()
    steps: dict[str, Callable[[], Any]] = {
        "import": lambda: api.ok("POST", "/datasets/imported/import?filename=cases.jsonl", content=file),
        "fit check": lambda: api.get("/evals/answers/fit"),
        "export": lambda: api.send("GET", "/datasets/imported/export").raise_for_status(),
    }
    print(f"{workload.items:,} items:", ", ".join(f"{name} {timed(step)[0]:.2f} s" for name, step in steps.items()))


def large(server: Server, agent: StandIn) -> None:
    workload = Workload(100_000, repeats=3)
    api = set_up(server, agent, workload)
    baseline = _run_watching_memory(server, api, workload)
    experiment = _run_watching_memory(server, api, workload)
    print(f"its history: {len(server.history(experiment).events):,} events")
    path = f"/experiments/{experiment}"
    reads = {
        "summary": path,
        "comparison with the baseline": f"{path}/compare",
        "comparison with another": f"/experiments/{baseline}/compare?with={experiment}",
        "matrix": "/evals/answers/matrix",
        "first page of runs": f"{path}/runs",
        "last page of runs": f"{path}/runs?cursor={workload.runs - 100}",
        "failed runs": f"{path}/runs?outcome=failed",
        "runs that failed a score": f"{path}/runs?score=output",
        "broken runs": f"{path}/runs?change=broken",
        "flaky runs": f"{path}/runs?flaky=true",
        "items side by side": f"{path}/compare/items",
    }
    for name, read in reads.items():
        first, again = (timed(lambda: api.get(read))[0] * 1000 for _ in range(2))  # noqa: B023
        print(f"{name}: {first:.0f} ms, then {again:.0f} ms")


def _run_watching_memory(server: Server, api: Api, workload: Workload) -> str:
    processes = {name: psutil.Process(server.info()["children"][name]) for name in ("api", "engine", "temporal")}
    samples: list[dict[str, float]] = []
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run, api, workload)
        while wait([running], timeout=1).not_done:
            samples.append({name: process.memory_info().rss / 2**20 for name, process in processes.items()})
    seconds, experiment = running.result()
    print(f"{workload.runs:,} runs: {seconds:.0f} s, {workload.runs / seconds:,.0f} runs/s")
    for name in processes:
        quarters = (samples[(len(samples) - 1) * quarter // 4][name] for quarter in (1, 2, 3, 4))
        print(f"  {name}, MB after each quarter: {', '.join(f'{size:.0f}' for size in quarters)}")
    return str(experiment["id"])


BENCHMARKS = {each.__name__: each for each in (overhead, tail, duration, behind, items, large, judged, cost)}

if __name__ == "__main__":
    with rig() as parts:
        for chosen in sys.argv[1:] or BENCHMARKS:
            BENCHMARKS[chosen](*parts)
