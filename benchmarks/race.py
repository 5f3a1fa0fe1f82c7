"""Shipworthy and its peers, back to back, against one stand-in agent. Prints medians and ratios.

python -m benchmarks.race [--rounds N] [--only TOOL]... [small] [small-judged] [overhead] [large] [judged] [phoenix]

It installs the peers once, then moves into a network namespace that has only loopback (Linux, with `unshare` and
`ip`), because some of them bind every interface or report home.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import median

import httpx

from benchmarks.peers import contestants, installing
from benchmarks.peers.contestants import Result, Shipworthy
from benchmarks.stand_in import StandIn, stand_in
from benchmarks.workloads import JUDGED, LARGE, OVERHEAD, SMALL, SMALL_JUDGED, Workload, rig, timed
from runtime import programs
from tests.support.server import Server, eventually

WORKLOADS = {"small": SMALL, "small-judged": SMALL_JUDGED, "overhead": OVERHEAD, "large": LARGE, "judged": JUDGED}
PHOENIX_URL = "http://127.0.0.1:6006"
Contestant = Callable[[Workload, StandIn, Path], Result]
OURS, FIRST_MODEL = "Shipworthy", "Shipworthy, first model"
FIELD: dict[str, Contestant] = {
    OURS: Shipworthy(),
    "Shipworthy, url": Shipworthy("url"),
    "Shipworthy, nothing running": Shipworthy(in_ci=True),
    FIRST_MODEL: Shipworthy(first_model=True),
    "promptfoo": contestants.promptfoo,
    "Inspect": contestants.inspect,
    "pydantic-evals": contestants.pydantic_evals,
    "bare loop": contestants.bare_loop,
}


def race(agent: StandIn, name: str, rounds: int, only: list[str]) -> None:
    workload = WORKLOADS[name]
    tools = [tool for tool in FIELD if tool in (OURS, *only) and (tool != FIRST_MODEL or workload is JUDGED)]
    results: dict[str, list[Result]] = {tool: [] for tool in tools}
    with tempfile.TemporaryDirectory() as top, ExitStack() as servers:
        folders = {tool: Path(top) / tool.replace(", ", "-").replace(" ", "-") for tool in tools}
        for tool, folder in folders.items():
            (folder / "project").mkdir(parents=True)
            if isinstance(contestant := FIELD[tool], Shipworthy):
                servers.callback(contestant.stop, folder)
        for _ in range(rounds + 1):
            for tool, folder in folders.items():
                results[tool].append(_checked(FIELD[tool], workload, agent, folder))
    _print_table(name, workload, results)


def _checked(contestant: Contestant, workload: Workload, agent: StandIn, folder: Path) -> Result:
    """A time counts only if every call was really made and every run passed."""
    agent.take_counts()
    result, seen = contestant(workload, agent, folder), agent.take_counts()
    counts = (result.passed, seen["agent_calls"], seen["judge_calls"])
    if counts != (workload.runs, workload.runs, workload.runs * workload.judged):
        raise RuntimeError(f"{folder.name} did other work: {counts} passed, agent calls and judge calls")
    return result


def _print_table(name: str, workload: Workload, results: dict[str, list[Result]]) -> None:
    print(f"\n| {name} | first run, s | command, s | x ours | evaluation alone, s | x ours | runs/s |\n|{'---|' * 7}")
    medians = {tool: Result(*map(median, zip(*runs[1:], strict=True))) for tool, runs in results.items()}
    ours = medians[OURS]
    for tool, (command, inside, _) in medians.items():
        times = f"{command:.2f} | {command / ours.command:.1f} | {inside:.2f} | {inside / ours.inside:.1f}"
        print(f"| {tool} | {results[tool][0].command:.2f} | {times} | {workload.runs / inside:,.0f} |", flush=True)


@contextmanager
def _phoenix(folder: str) -> Iterator[float]:
    """Yields the seconds that it took to be ready."""

    def ready() -> bool:
        with suppress(httpx.HTTPError):
            return client.get(f"{PHOENIX_URL}/healthz").is_success
        return False

    env = os.environ | {"PHOENIX_WORKING_DIR": folder, "PHOENIX_TELEMETRY_ENABLED": "false", "HOME": folder}
    argv = [installing.python("phoenix").with_name("phoenix"), "serve"]
    silent = subprocess.DEVNULL
    with (
        httpx.Client(trust_env=False) as client,
        subprocess.Popen(argv, env=env, stdout=silent, stderr=silent) as child,
    ):
        try:
            yield timed(partial(eventually, ready, 300))[0]
        finally:
            child.terminate()


def against_phoenix(server: Server, rounds: int) -> None:
    workload, starts = Workload(10_000), []
    with tempfile.TemporaryDirectory() as folder:
        with _phoenix(folder):
            job = {"url": PHOENIX_URL, "cases": workload.cases()}
            theirs = contestants.script("phoenix-client", "upload_to_phoenix.py", Path(folder), job)[1]["seconds"]
        api, file = server.new_environment(), workload.json_lines()
        api.post("/datasets", name="race")
        ours = timed(lambda: api.ok("POST", "/datasets/race/import?filename=race.jsonl", content=file))[0]
        for _ in range(rounds):
            server.stop()
            with _phoenix(folder) as seconds:
                pass
            starts.append((timed(server.start)[0], seconds))
    print("\n| | Shipworthy, s | Phoenix, s | x ours |\n|---|---|---|---|")
    rows = {"upload 10,000 items": (ours, theirs), "a second start": map(median, zip(*starts, strict=True))}
    for task, (mine, other) in rows.items():
        print(f"| {task} | {mine:.2f} | {other:.2f} | {other / mine:.1f} |")


def _isolate(with_phoenix: bool) -> None:
    if os.environ.get("RACE_ISOLATED"):
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        return
    installing.install_all(with_phoenix)
    programs.postgres("postgres")
    programs.temporal()
    as_user = [] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]
    argv = ["unshare", "--net", *as_user, sys.executable, "-m", "benchmarks.race", *sys.argv[1:]]
    os.execvpe("unshare", argv, os.environ | {"RACE_ISOLATED": "1"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("races", nargs="*", default=["phoenix", *WORKLOADS])
    parser.add_argument("--rounds", type=int, default=3, help="timed rounds after each tool's first run")
    parser.add_argument("--only", action="append", choices=FIELD, metavar="TOOL", help="race against this one alone")
    options = parser.parse_args()
    _isolate("phoenix" in options.races)
    for name in options.races:
        if name == "phoenix":
            with rig() as (server, _):
                against_phoenix(server, options.rounds)
        else:
            with stand_in() as agent:
                race(agent, name, options.rounds, options.only or list(FIELD))


if __name__ == "__main__":
    main()
