"""How long work pauses after each part is killed: `python -m benchmarks.recovery`."""

import time
from itertools import pairwise

from benchmarks.workloads import rig
from tests.support.api import numbered
from tests.support.faults import ended, kill, repeated_calls
from tests.support.server import Server, eventually
from tests.support.stand_ins import StandIns, after

ITEMS, CONCURRENCY = 2000, 50


def measure(server: Server, stand_ins: StandIns, victim: str) -> str:
    times: list[float] = []
    agent = stand_ins.serve(lambda call: times.append(time.monotonic()) or after(0.2)(call))
    api = server.new_environment()
    api.add_eval(agent.url, numbered(ITEMS))
    started = api.start(concurrency=CONCURRENCY, pack_size=50)
    eventually(lambda: len(times) > ITEMS / 4)
    kill(server, victim)
    passed = ended(api, started)["summary"]["items_passed"]
    pause = max(later - earlier for earlier, later in pairwise(times))
    return f"longest pause {pause:.1f} s, {repeated_calls(agent)} calls repeated, {passed} of {ITEMS} passed"


if __name__ == "__main__":
    with rig() as (running, _):
        for part in ("engine", "api", "temporal", "postgres", "all"):
            print(f"{part}: {measure(running, StandIns(), part)}", flush=True)
