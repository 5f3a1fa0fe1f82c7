"""What one user's heavy work costs the server in memory, and everyone else in time. For Linux.

python -m benchmarks.load [LOAD ...] [--scale N]

Each load gets a fresh server. While it lasts, another environment runs 20-item experiments and asks for `/readyz`.
"""

import argparse
import json
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any
from urllib.parse import urlsplit

import httpx
import psutil

from benchmarks.pages import signed_in
from benchmarks.stand_in import StandIn
from benchmarks.workloads import JUDGE, SMALL, Workload, rig, run, set_up, timed
from tests.support.api import Api, finished, numbered
from tests.support.server import Server, eventually

MOST_MEGABYTES = 400
# How long a load is kept up that has no end of its own.
SECONDS = 5
Work = Callable[[], str]
"""The load itself, once it is set up. It says what came of it."""


def peak_megabytes(pid: int) -> float:
    """The most that the process has held since it started, less what it shares, such as Postgres's buffers."""
    with suppress(OSError, KeyError):
        fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
        return (int(fields["VmHWM"].split()[0]) - int(fields["RssShmem"].split()[0])) / 1024
    return 0


@dataclass
class Bench:
    server: Server
    agent: StandIn
    # The user who causes the load.
    api: Api
    scale: float
    peaks: dict[str, float] = field(default_factory=dict)

    def scaled(self, size: int) -> int:
        return max(1, round(size * self.scale))

    def processes(self, name: str) -> list[psutil.Process]:
        process = psutil.Process(self.server.info()["children"][name])
        return [process, *process.children(recursive=True)]

    def note_peak(self, name: str, pid: int) -> None:
        self.peaks[name] = max(self.peaks.get(name, 0), peak_megabytes(pid))

    def command(self, eval_file: str, *arguments: str) -> tuple[int, int]:
        """Runs `shipworthy run` on this file. Gives its exit code, and how many bytes it printed."""
        folder = self.server.home.parent
        (folder / "shipworthy.yaml").write_text(eval_file)
        env = self.server.env | {"SHIPWORTHY_URL": self.api.url, "SHIPWORTHY_TOKEN": self.api.token}
        argv = [sys.executable, "-m", "shipworthy", "run", *arguments]
        with (
            subprocess.Popen(argv, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as command,
            ThreadPoolExecutor() as reader,
        ):
            printed = reader.submit(lambda: sum(map(len, iter(lambda: command.stdout.read(2**20), b""))))
            while command.poll() is None:
                self.note_peak("command", command.pid)
                time.sleep(0.02)
            return command.returncode, printed.result()

    def megabytes_of(self, path: str) -> float:
        with self.api.http.stream("GET", path) as reply:
            return sum(map(len, reply.raise_for_status().iter_raw())) / 1e6


def _at_once(count: int, work: Callable[[int], Any]) -> str:
    """How often the work gave each result."""
    with ThreadPoolExecutor(count) as threads:
        return ", ".join(f"{times} x {result}" for result, times in Counter(threads.map(work, range(count))).items())


def large_outputs(bench: Bench) -> Work:
    """A page of 1,000 runs with outputs of 500 kB, then their CSV export. The scale is that of an output."""
    url = f"{bench.agent.url}/large?bytes={bench.scaled(500_000)}"
    bench.api.add_eval(url, numbered(1000))
    experiment = f"/experiments/{bench.api.start(concurrency=4)}"
    bench.api.get(experiment, wait=800)

    def read() -> str:
        page, export = bench.megabytes_of(f"{experiment}/runs?limit=1000"), bench.megabytes_of(f"{experiment}/export")
        return f"a page of {page:,.0f} MB, and an export of {export:,.0f} MB"

    return read


def large_report(bench: Bench) -> Work:
    """`shipworthy run --json` over 20,000 runs of 20 kB, of which none passes. The scale is that of their number."""
    items = bench.scaled(20_000)
    (bench.server.home.parent / "cases.jsonl").write_text(Workload(items).json_lines())
    agent = {"name": "agent", "url": f"{bench.agent.url}/large?bytes=20000"}
    evaluators = [{"name": "equals", "kind": "reference", "config": {"fields": "all"}}]
    evals = [{"name": "answers", "dataset": "cases.jsonl", "evaluators": evaluators, "concurrency": 16}]

    def report() -> str:
        file = json.dumps({"agent": agent, "evals": evals})
        code, printed = bench.command(file, "--json", "--junit", "junit.xml", "--markdown", "report.md")
        if code != 1 or printed < items * 20_000:
            raise RuntimeError(f"The command exited with {code}, and printed {printed:,} bytes.")
        return f"{printed / 1e6:,.0f} MB of JSON, with JUnit and Markdown"

    return report


def no_token(bench: Bench) -> Work:
    """Without a token: 200 bodies that stall, and 4 x 5 bodies of 30 MB. The scale is that of their numbers."""
    address, body = urlsplit(bench.api.url), b"[" + b"{}," * 10_000_000 + b"{}]"
    head = b"POST /api/v1/datasets HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\nContent-Length: 999\r\n\r\n"

    def send(_: int) -> int:
        stranger, headers = Api(bench.api.url, None), {"Content-Type": "application/json"}
        return max(stranger.send("POST", "/datasets", content=body, headers=headers).status_code for _ in range(5))

    def is_answered(link: socket.socket) -> bool:
        with suppress(BlockingIOError):
            return b" 401 " in link.recv(100, socket.MSG_DONTWAIT)
        return False

    def flood() -> str:
        with ExitStack() as stack:
            place = (address.hostname, address.port)
            links = [stack.enter_context(socket.create_connection(place)) for _ in range(bench.scaled(200))]
            for link in links:
                link.sendall(head + b"[")
            statuses = _at_once(bench.scaled(4), send)
            time.sleep(1)
            return f"{statuses}; {sum(map(is_answered, links))} of {len(links)} stalled bodies were refused"

    return flood


def aliases(bench: Bench) -> Work:
    """Eval files of nested merges, and of a long text with many aliases. The scale is that of what they expand to."""
    merges = [f"m{at + 1}: &m{at + 1} {{<<: [{', '.join([f'*m{at}'] * 9)}]}}" for at in range(9 + bench.scaled(2))]
    texts = [f"t{at + 1}: &t{at + 1} [{', '.join([f'*t{at}'] * 10)}]" for at in range(5)]
    files = (["m0: &m0 {}", *merges], [f"t0: &t0 {'x' * bench.scaled(20_000)}", *texts])

    def refuse(params: list[str]) -> str:
        agent = f"agent:\n  name: agent\n  url: {bench.agent.agent_url()}\n  config:\n    params:\n"
        evals = "evals: [{name: answers, dataset: cases}]\n"
        seconds, (code, _) = timed(lambda: bench.command(agent + "".join(f"      {p}\n" for p in params) + evals))
        return f"exit code {code} after {seconds:.1f} s"

    return lambda: "; ".join(map(refuse, files))


def _for_a_while(api: Api, experiments: list[str]) -> str:
    time.sleep(SECONDS)
    scored = sum(finished(api, each) for each in experiments)
    for each in experiments:
        api.post(f"/experiments/{each}/cancel")
    return f"{scored} of its runs were scored"


def slow_pattern(bench: Bench) -> Work:
    """An experiment whose pattern `(a|aa)+` runs out of time on every output. The scale is the number of these."""
    check = {"name": "as", "path": "output", "op": "matches", "value": "(a|aa)+"}
    evaluator = {"name": "slow", "kind": "assertion", "config": {"checks": [check]}}
    bench.api.add_eval(f"{bench.agent.url}/echo", [{"input": "a" * 60 + "!"}] * 2000, [evaluator])

    def score() -> str:
        experiments = [bench.api.start(concurrency=64) for _ in range(bench.scaled(1))]
        eventually(lambda: time.sleep(0.5) or finished(bench.api, experiments[0]), 300)
        return _for_a_while(bench.api, experiments)

    return score


def imports(bench: Bench) -> Work:
    """24 imports at once, of 40,000 items each. The scale is that of a file."""
    row = json.dumps({"input": "question " * 20, "expected": "answer " * 10}) + "\n"
    file = row.encode() * bench.scaled(40_000)
    for number in range(24):
        bench.api.post("/datasets", name=f"cases-{number}")

    def upload(number: int) -> int:
        return bench.api.send("POST", f"/datasets/cases-{number}/import?filename=a.jsonl", content=file).status_code

    return lambda: _at_once(24, upload)


def versions(bench: Bench) -> Work:
    """The page and the fit panel of an eval of 10,000 items whose agent has 1,000 versions, or that times the scale."""
    capabilities = [{"name": "answer", "input_schema": {"type": "integer"}}]
    bench.api.add_eval(bench.agent.agent_url(), numbered(10_000), version={"capabilities": capabilities})
    for number in range(bench.scaled(1000) - 1):
        config = {"prompts": {"system": f"{number}. " + "Be brief. " * 300}}
        bench.api.add_version(bench.agent.agent_url(), capabilities=capabilities, config=config)
    browser = signed_in(bench.api)

    def visit(path: str) -> str:
        seconds, page = timed(lambda: browser.get(path).raise_for_status())
        return f"{len(page.content) / 1000:,.0f} kB in {seconds:.2f} s"

    return lambda: f"the page: {visit('evals/answers')}; the panel: {visit('evals/answers/fit')}"


def trickling_model(bench: Bench) -> Work:
    """50 calls of a judge model that sends a byte now and then. The scale is that of their number."""
    calls = bench.scaled(50)
    bench.api.add_model(f"{bench.agent.url}/trickle")
    bench.api.add_eval(bench.agent.agent_url(), numbered(calls), [JUDGE])
    experiment = bench.api.start(concurrency=calls)
    eventually(lambda: bench.agent.take_counts()["judge_calls"])
    return lambda: _for_a_while(bench.api, [experiment])


def waiting_clients(bench: Bench) -> Work:
    """200 clients that wait for an experiment. The scale is that of their number."""
    bench.api.add_eval(bench.agent.agent_url(seconds=100), numbered(1))
    path, count = f"/experiments/{bench.api.start()}", bench.scaled(200)
    clients = [Api(bench.api.url, bench.api.token) for _ in range(count)]
    waiting = ThreadPoolExecutor().submit(_at_once, count, lambda at: clients[at].get(path, wait=90)["status"])

    def cpu_seconds() -> float:
        return sum(sum(each.cpu_times()[:2]) for name in ("api", "postgres") for each in bench.processes(name))

    time.sleep(SECONDS)
    before = cpu_seconds()
    time.sleep(SECONDS)
    cores = (cpu_seconds() - before) / SECONDS

    def wait() -> str:
        time.sleep(SECONDS)
        bench.api.post(f"{path}/cancel")
        return f"{waiting.result()}; while they waited, the API and Postgres used {cores:.2f} of a core"

    return wait


def frozen_postgres(bench: Bench) -> Work:
    """Postgres stands still. No experiment can run then, so only the health checks are timed."""

    def ask(path: str) -> str:
        with suppress(httpx.TimeoutException):
            seconds, reply = timed(lambda: bench.api.http.get(bench.api.url + path, timeout=10))
            return f"{path} answered {reply.status_code} after {seconds:.2f} s"
        return f"{path} gave no answer in 10 s"

    processes = bench.processes("postgres")
    with ExitStack() as stack:
        for process in processes:
            process.suspend()
            stack.callback(process.resume)
        answers = f"{ask('/readyz')}; {ask('/healthz')}"
    return lambda: answers


LOADS: dict[str, Callable[[Bench], Work]] = {
    load.__name__.replace("_", "-"): load
    for load in (
        *(large_outputs, large_report, no_token, aliases, slow_pattern),
        *(imports, versions, trickling_model, waiting_clients, frozen_postgres),
    )
}


@contextmanager
def _repeated(probe: Callable[[], Any], pause: float) -> Iterator[list[float]]:
    """The seconds that each call took while the block lasted."""
    seconds: list[float] = []
    over = threading.Event()

    def repeat() -> None:
        seconds.append(timed(probe)[0])
        while not over.wait(pause):
            seconds.append(timed(probe)[0])

    with ThreadPoolExecutor() as thread:
        repeating: Future[None] = thread.submit(repeat)
        try:
            yield seconds
        finally:
            over.set()
        repeating.result()


def _beside(work: Work, other: Api) -> tuple[str, dict[str, list[float]]]:
    """What came of the work, and the times that another user saw meanwhile."""

    def until_ready() -> None:
        eventually(lambda: other.http.get(f"{other.url}/readyz").is_success)

    with (
        _repeated(lambda: run(other, SMALL), 0.3) as experiments,
        _repeated(until_ready, 0.1) as checks,
    ):
        return work(), {"20 items": experiments, "/readyz": checks}


def measure(name: str, scale: float) -> bool:
    """Prints a load's figures, and says whether they are within the targets."""
    with rig() as (server, agent):
        other, bench = set_up(server, agent, SMALL), Bench(server, agent, server.new_environment(), scale)
        run(other, SMALL)
        _, idle = _beside(lambda: time.sleep(1.5) or "", other)
        outcome, loaded = _beside(LOADS[name](bench), other)
        for child in server.info()["children"]:
            for process in bench.processes(child):
                bench.note_peak(child, process.pid)
    print(f"{name}: {outcome}")
    print("  peak MB:", ", ".join(f"{child} {peak:.0f}" for child, peak in bench.peaks.items()))
    is_steady = max(bench.peaks.values()) < MOST_MEGABYTES
    for probe, seconds in loaded.items():
        usual = median(idle[probe])
        is_steady &= max(seconds) <= max(2 * usual, usual + 1)
        under_load = f"median {median(seconds):.3f} s and worst {max(seconds):.3f} s of {len(seconds)}"
        print(f"  {probe}: idle {usual:.3f} s; under load, {under_load}", flush=True)
    return is_steady


def main() -> None:
    listed = "\n".join(f"{name}: {load.__doc__}" for name, load in LOADS.items())
    parser = argparse.ArgumentParser(description=__doc__, epilog=listed, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("loads", nargs="*", metavar="LOAD", help="by default, all")
    parser.add_argument("--scale", type=float, default=1)
    asked = parser.parse_args()
    if unknown := set(asked.loads) - LOADS.keys():
        parser.error(f"there is no load {min(unknown)}; there are: {', '.join(LOADS)}")
    if missed := [name for name in asked.loads or LOADS if not measure(name, asked.scale)]:
        sys.exit(f"Over {MOST_MEGABYTES} MB, or over twice the idle time and 1 s more than it: {', '.join(missed)}")


if __name__ == "__main__":
    main()
