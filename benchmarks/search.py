"""Searching production runs: `python -m benchmarks.search [RUNS]`. Exits with 1 if a search takes over 300 ms."""

import random
import statistics
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from pathlib import Path
from string import ascii_lowercase
from typing import Any

from benchmarks.workloads import timed
from tests.support.server import Server, eventually

LIMIT_SECONDS = 0.3
BATCH, TRIES, VOCABULARY = 1000, 5, 50_000
_seeded = random.Random(1)
# As in a real language, the nth most common word is n times as rare as the first.
WORDS = ["".join(_seeded.choices(ascii_lowercase, k=_seeded.randint(4, 9))) for _ in range(VOCABULARY)]
WEIGHTS = list(accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))


def reported(number: int, started_at: datetime) -> dict[str, Any]:
    """A question of 20 words and an answer of 40. One run in fifty fails."""
    words = _seeded.choices(WORDS, cum_weights=WEIGHTS, k=56)
    ending = {"error": f"Timeout after {number % 30} s"} if number % 50 == 7 else {"output": " ".join(words[16:])}
    return {
        "id": f"request-{number}",
        "agent": f"agent-{number % 5}",
        "user": f"user-{number % 20_000}",
        "input": {"question": f"Where is order {number}? {' '.join(words[:16])}"},
        "metadata": {"plan": ("free", "team", "pro")[number % 3], "customer": number % 5000},
        "started_at": started_at.isoformat(),
        "duration": 1.0,
        **ending,
    }


def searches(count: int, now: datetime) -> dict[str, dict[str, Any]]:
    return {
        "a word in every run": {"q": "order"},
        "a word in one run of 20": {"q": WORDS[100]},
        "a word in one run of 200": {"q": WORDS[1000]},
        "a word in one run of 4,000": {"q": WORDS[20_000]},
        "a word in no run": {"q": "unheardofword"},
        "two common words": {"q": f"{WORDS[60]} {WORDS[70]}"},
        "a sentence in one old run": {"q": f'"where is order {count // 10 + 1}"'},
        "a rare word, of one agent": {"q": WORDS[2000], "agent": "agent-3"},
        "a word, in one day": {"q": WORDS[1000], "since": now - timedelta(days=21), "until": now - timedelta(days=20)},
        "one user": {"user": "user-77"},
        "a value of the metadata": {"metadata": "customer=77"},
        "an error": {"error": "timeout after 17"},
    }


def main(count: int = 1_000_000) -> None:
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder) / "home") as server:
        api, now, began = server.new_environment(), datetime.now(UTC), time.monotonic()
        for first in range(0, count, BATCH):
            numbers = range(first, min(first + BATCH, count))
            api.post("/runs", runs=[reported(n, now - timedelta(days=30 * (1 - n / count))) for n in numbers])
        taken_in = time.monotonic() - began
        eventually(lambda: time.sleep(0.5) or not server.sql("SELECT 1 FROM unindexed_runs LIMIT 1"), 3600)
        print(f"{count:,} runs taken in after {taken_in:.1f} s, and indexed after {time.monotonic() - began:.1f} s.")
        slowest = 0.0
        for what, query in searches(count, now).items():
            tries = [timed(lambda query=query: api.get("/runs", **query)) for _ in range(TRIES)]
            seconds = statistics.median(took for took, _ in tries)
            print(f"{what}: {seconds * 1000:.0f} ms (first {tries[0][0] * 1000:.0f}), {len(tries[0][1]['items'])} runs")
            slowest = max(slowest, seconds)
    print(f"The slowest search took {slowest * 1000:.0f} ms; the limit is {LIMIT_SECONDS * 1000:.0f} ms.")
    sys.exit(slowest > LIMIT_SECONDS)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
