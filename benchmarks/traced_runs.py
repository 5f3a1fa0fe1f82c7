"""What traces cost an experiment, and what looking for instrumentors costs a hosted agent's start.

python -m benchmarks.traced_runs [RUNS]
"""

import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.workloads import Workload, rig, run, set_up, timed
from shipworthy.hosting.agents import start_python
from shipworthy.hosting.processes import Place


def experiments(runs: int) -> None:
    workload = Workload(runs)
    with rig() as (server, agent):
        for name, spans in (("without a trace", 0), ("with ten spans and 10 kB of trace each", 10)):
            apis = [set_up(server, agent, workload, spans=spans) for _ in range(3)]
            timings = [run(api, workload) for api in apis]
            stored = apis[-1].every(f"/runs/{timings[-1][1]['id']}-run-{runs}/spans")
            if len(stored) != spans:
                raise RuntimeError(f"The last run has {len(stored)} spans, not {spans}.")
            print(f"{runs:,} runs {name}: {', '.join(f'{runs / seconds:,.0f}' for seconds, _ in timings)} runs/s")


def host_start() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "agent.py").write_text("def agent(x): return x")
        seconds = []
        for _ in range(9):
            host = start_python("agent.py:agent", Place(folder, dict(os.environ), folder / "log"))
            try:
                seconds.append(timed(host.ready)[0])
            finally:
                host.stop()
    print(f"a hosted agent without instrumentors is ready after {median(seconds) * 1000:.0f} ms")


if __name__ == "__main__":
    experiments(int(sys.argv[1]) if sys.argv[1:] else 2000)
    host_start()
