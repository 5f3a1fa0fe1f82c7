"""Monitors at size: keeping up with reported runs, what that costs the reporter, and drawing a month of scores.

python -m benchmarks.monitors [--rate N] [--seconds N] [--runs N]
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from typing import Any

import httpx

from benchmarks.production import measured
from benchmarks.workloads import timed
from tests.support.api import Api, Browser
from tests.support.monitors import MONITOR, add_monitor, settled
from tests.support.server import Server, eventually

CHECKS = [
    {"name": "polite", "op": "contains", "value": "please"},
    {"name": "discreet", "op": "not_contains", "value": "password"},
    {"name": "brief", "op": "max_words", "value": 100},
]
RULES = {"name": "rules", "kind": "assertion", "config": {"checks": CHECKS}}
ROUNDS, BATCH = 3, 500
_numbers = count()


def body(size: int, started: datetime | None = None, version: int = 1) -> bytes:
    """A report, encoded beforehand so that the sender's work is not timed."""
    runs = [
        {
            "id": f"run-{number}",
            "agent": "agent",
            "version": version + (number % 5 == 0),
            "input": {"question": f"Where is order {number}? " * 8},
            "output": "It is on its way. " * 10 + ("Wait, please." if number % 11 else "Wait."),
            "started_at": started and started.isoformat(),
            "duration": 0.5 + number % 40 / 10,
            "usage": [{"model": "gpt-5.4-mini", "input_tokens": 900, "output_tokens": 80}],
        }
        for number in (next(_numbers) for _ in range(size))
    ]
    return json.dumps({"runs": runs}).encode()


def send(api: Api, content: bytes) -> Any:
    return api.ok("POST", "/runs", content=content, headers={"Content-Type": "application/json"})


def paced(api: Api, rate: int, seconds: int) -> tuple[list[float], float]:
    """The seconds that each report took, and the rate that was reached."""
    bodies, took = [body(BATCH) for _ in range(rate * seconds // BATCH)], []
    began = time.monotonic()
    for index, content in enumerate(bodies):
        time.sleep(max(0, began + index * BATCH / rate - time.monotonic()))
        took.append(timed(lambda content=content: send(api, content))[0])
    return took, len(bodies) * BATCH / max(seconds, time.monotonic() - began)


def rest(server: Server) -> None:
    """Until the background work of one round cannot slow the next."""
    waiting = "SELECT NOT EXISTS (SELECT FROM unindexed_runs) AND NOT EXISTS (SELECT FROM monitor_queue)"
    eventually(lambda: time.sleep(0.5) or server.sql(waiting)[0][0], 3600)


def measure_reporting(server: Server, rate: int, seconds: int) -> None:
    """Rounds with the monitor paused and at work take turns, so that both meet tables of about the same size."""
    api = server.new_environment()
    add_monitor(api, [RULES])
    send(api, body(BATCH))
    took: dict[bool, list[float]] = {False: [], True: []}
    for is_on in [False, True, True, False] * ROUNDS:
        rest(server)
        api.patch(MONITOR, paused=not is_on)
        with measured(server, f"{seconds} s of reports {'with' if is_on else 'without'} the monitor"):
            each, reached = paced(api, rate, seconds)
            behind, _ = timed(lambda: settled(api))
        took[is_on] += each
        print(f"  {reached:,.0f} runs/s, {statistics.mean(each) * 1000:.0f} ms a report, scored {behind:.1f} s later")
    without, with_it = (statistics.mean(took[is_on]) * 1000 for is_on in (False, True))
    print(f"A report of {BATCH} runs: {without:.1f} ms, and with the monitor {with_it / without - 1:+.1%}")
    delays = "SELECT max(scored_at - created_at) FROM monitored_runs JOIN production_runs ON id = run_id"
    longest = server.sql(delays)[0][0].total_seconds()
    print(f"The longest that any of those runs waited for its scores: {longest:.1f} s")


def first_scores(api: Api) -> Iterator[float]:
    """Seconds from sending a run to reading its score, with the monitor's workflow ended each time."""
    for pause in (0, 7.3, 7.7, 8.1, 8.5):
        time.sleep(pause)
        began, [run] = time.monotonic(), send(api, body(1))["ids"]
        eventually(lambda run=run: api.get(f"/runs/{run}")["scores"])
        yield time.monotonic() - began


def measure_month(server: Server, runs: int) -> None:
    """A new version comes every six days, and the next one has a fifth of the runs."""
    api, now, hours = server.new_environment(), datetime.now(UTC), 30 * 24
    add_monitor(api, [RULES])
    with measured(server, f"{runs:,} runs reported as fast as one client can, and scored"):
        for hour in range(hours):
            size = runs * (hour + 1) // hours - runs * hour // hours
            for first in range(0, size, 1000):
                send(api, body(min(1000, size - first), now - timedelta(hours=hours - hour - 1), 1 + hour // 144))
        rest(server)
    assert api.get(MONITOR)["counts"]["scored"] == runs
    day = (now - timedelta(days=10)).date()
    point = f"agent=agent&monitor=watch&monitor_score=polite&version=4&since={day}&until={day + timedelta(days=1)}"
    with Browser(api.url) as browser:
        browser.use("link", api.post("/sign-in-links")["url"]).raise_for_status()
        pages = f"{api.url}/e/{api.get('/me')['environment']}"
        for what, client, url in [
            ("30 days of scores", api.http, f"{MONITOR}/scores?since={(now - timedelta(days=30)).date()}"),
            ("the Dashboard of 30 days", browser, f"{pages}/dashboard?days=30"),
            ("the monitor's page of 30 days", browser, f"{pages}{MONITOR}?days=30"),
            ("a point's failed runs", browser, f"{pages}/runs?{point}&monitor_result=failed"),
        ]:
            first, *later = (timed(lambda: read(client, url))[0] * 1000 for _ in range(6))  # noqa: B023
            print(f"{what}: {first:.0f} ms, then {statistics.median(later):.0f} ms")


def read(client: httpx.Client, url: str) -> None:
    assert client.get(url, timeout=60).status_code == 200, url


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=2000, help="runs a second")
    parser.add_argument("--seconds", type=int, default=10, help="of each round")
    parser.add_argument("--runs", type=int, default=1_000_000, help="in the month")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder) / "home") as server:
        measure_reporting(server, options.rate, options.seconds)
        add_monitor(api := server.new_environment(), [RULES])
        print(f"A score of an idle monitor shows within {max(first_scores(api)):.1f} s")
        measure_month(server, options.runs)


if __name__ == "__main__":
    main()
