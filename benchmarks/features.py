"""Each feature through the API, the client and the command line, at a usual size and at ten times that.

python -m benchmarks.features [tests] [rescore] [list_runs] [importing] [exporting] [ingestion] [files]
"""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.peers.contestants import command
from benchmarks.stand_in import StandIn
from benchmarks.workloads import CONTAINS, Workload, rig, run, set_up, timed
from shipworthy import Client
from tests.support.api import Api
from tests.support.server import Server

INTERFACES = ("API", "client", "CLI")
Ways = dict[str, Callable[[], Any]]


@dataclass
class Bench:
    server: Server
    agent: StandIn
    folder: Path

    def client(self, api: Api) -> Client:
        return Client(api.url, api.token)

    def cli(self, api: Api, *arguments: Any) -> None:
        program = Path(sys.executable).with_name("shipworthy")
        command(
            [program, *map(str, arguments)], self.folder, {"SHIPWORTHY_URL": api.url, "SHIPWORTHY_TOKEN": api.token}
        )

    def after_an_experiment(self, size: int) -> tuple[Api, str]:
        api = set_up(self.server, self.agent, Workload(size))
        return api, run(api, Workload(size))[1]["id"]


def tests(bench: Bench, size: int) -> Ways:
    """Run {size:,} conversation tests, each with 2 messages and 4 gateway calls"""
    api = bench.server.new_environment()
    api.add_agent(f"{bench.agent.url}/with-tools", tools=[{"name": "look_up"}])
    script, checks = [{"name": "look_up", "result": "found"}], [{"op": "tool_count", "tool": "look_up", "count": 4}]
    for number in range(size):
        test = {"type": "simulated", "says": [f"order {number}", "and?"], "tools": script, "checks": checks}
        api.post("/agents/agent/tests", name=f"test {number}", **test)
    if api.wait(api.post("/agents/agent/test-runs")["id"])["summary"]["items_passed"] != size:
        raise RuntimeError("Not every test passed.")
    client = bench.client(api)
    return {
        "API": lambda: api.wait(api.post("/agents/agent/test-runs")["id"]),
        "client": lambda: client.experiments.wait(client.tests.start("agent")["id"]),
        "CLI": lambda: bench.cli(api, "tests", "run", "agent"),
    }


def rescore(bench: Bench, size: int) -> Ways:
    """Re-score {size:,} runs"""
    api, experiment = bench.after_an_experiment(size)
    api.patch("/evaluators/rules", config={"checks": [{"name": "contains", "op": "contains", "value": CONTAINS}]})
    client = bench.client(api)
    return {
        "API": lambda: api.wait(api.post(f"/experiments/{experiment}/rescore")["id"]),
        "client": lambda: client.experiments.wait(client.experiments.rescore(experiment)["id"]),
        "CLI": lambda: bench.cli(api, "experiments", "rescore", experiment),
    }


def list_runs(bench: Bench, size: int) -> Ways:
    """Read {size:,} runs"""
    api, experiment = bench.after_an_experiment(size)
    return {
        "API": lambda: api.runs({"id": experiment}),
        "client": lambda: list(bench.client(api).experiments.runs(experiment)),
        "CLI": lambda: bench.cli(api, "experiments", "runs", experiment, "--json"),
    }


def importing(bench: Bench, size: int) -> Ways:
    """Import {size:,} items"""
    api, file = bench.server.new_environment(), bench.folder / "cases.jsonl"
    file.write_text(Workload(size).json_lines())
    api.post("/datasets", name="cases")
    return {
        "API": lambda: api.ok("POST", "/datasets/cases/import?filename=cases.jsonl", content=file.read_bytes()),
        "client": lambda: bench.client(api).datasets.import_file("cases", file),
        "CLI": lambda: bench.cli(api, "datasets", "import", "cases", file),
    }


def exporting(bench: Bench, size: int) -> Ways:
    """Export {size:,} items"""
    api = set_up(bench.server, bench.agent, Workload(size))
    return {
        "API": lambda: api.send("GET", "/datasets/cases/export").raise_for_status(),
        "client": lambda: b"".join(bench.client(api).datasets.export("cases")),
        "CLI": lambda: bench.cli(api, "datasets", "export", "cases"),
    }


def ingestion(bench: Bench, size: int) -> Ways:
    """Report {size:,} production runs"""
    api = bench.server.new_environment()
    client, cases = bench.client(api), Workload(1000).cases()

    def batches(prefix: str) -> Iterator[list[dict[str, str]]]:
        for batch in range(size // 1000):
            yield [
                {
                    "id": f"{prefix} {batch} {number}",
                    "agent": "agent",
                    "input": case["input"],
                    "output": case["expected"],
                }
                for number, case in enumerate(cases)
            ]

    return {
        "API": lambda: [api.post("/runs", runs=batch) for batch in batches("API")],
        "client": lambda: [client.runs.report(batch) for batch in batches("client")],
    }


def files(bench: Bench, size: int) -> Ways:
    """Upload a file of {size} MB"""
    api, paths = bench.server.new_environment(), [bench.folder / f"{name}.bin" for name in INTERFACES]
    for path in paths:
        path.write_bytes(os.urandom(size * 2**20))
    return {
        "API": lambda: api.ok("POST", "/files?filename=scan.bin", content=paths[0].read_bytes()),
        "client": lambda: bench.client(api).files.upload(paths[1]),
        "CLI": lambda: bench.cli(api, "files", "add", paths[2]),
    }


USUAL_SIZES = {
    tests: 50,
    rescore: 2000,
    list_runs: 2000,
    importing: 10_000,
    exporting: 10_000,
    ingestion: 5000,
    files: 10,
}


def report(bench: Bench, feature: Callable[[Bench, int], Ways], size: int) -> None:
    ways = feature(bench, size)
    times = [f"{timed(ways[name])[0]:.2f}" if name in ways else "" for name in INTERFACES]
    print(f"| {str(feature.__doc__).format(size=size)} | {' | '.join(times)} |", flush=True)


if __name__ == "__main__":
    print(f"| Seconds to | {' | '.join(INTERFACES)} |\n|---|---|---|---|")
    with rig() as parts, tempfile.TemporaryDirectory() as scratch:
        for each, usual in USUAL_SIZES.items():
            if each.__name__ in (sys.argv[1:] or [each.__name__]):
                for amount in (usual, 10 * usual):
                    report(Bench(*parts, Path(scratch)), each, amount)
