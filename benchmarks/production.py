"""Production at size: reported runs, traces, webhooks, metrics over what arrived, and files.

python -m benchmarks.production [--runs N] [--traces N] [--megabytes N]
"""

import argparse
import os
import random
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import psutil
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from tests.support.server import Server, eventually
from tests.support.stand_ins import StandIns

BATCH = 1000
WEBHOOK_EVENTS = 2000
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-5.4-mini", "gen_ai.usage.input_tokens": 900}
AGENT = {"openinference.span.kind": "AGENT", "input.value": "Where is it? " * 20, "output.value": "On its way. " * 20}


@contextmanager
def measured(server: Server, what: str) -> Iterator[None]:
    children = server.info()["children"]
    processes = {name: psutil.Process(children[name]) for name in ("api", "engine")}
    began, before = time.monotonic(), {name: sum(each.cpu_times()[:2]) for name, each in processes.items()}
    yield
    cpu = ", ".join(f"{name} {sum(each.cpu_times()[:2]) - before[name]:.2f} s" for name, each in processes.items())
    memory = processes["api"].memory_info().rss / 2**20
    print(f"{what}: {time.monotonic() - began:.2f} s; CPU: {cpu}; the API holds {memory:.0f} MB", flush=True)


def report(api: Any, count: int, prefix: str = "run", turns: int = 0) -> None:
    """Runs of five agents and two models, spread over the last 30 days; with `turns`, in sessions that long."""
    seeded, now = random.Random(1), datetime.now(UTC)
    for first in range(0, count, BATCH):
        runs = [
            {
                "id": f"{prefix}-{number}",
                "agent": f"agent-{number // (turns or 1) % 5}",
                "session": f"session-{number // turns}" if turns else None,
                "input": {"question": f"Where is order {number}? " * 8},
                "output": "It is on its way. " * 10,
                "started_at": (now - timedelta(days=30 * (1 - number / count))).isoformat(),
                "duration": seeded.lognormvariate(0.5, 0.8),
                "usage": [{"model": ("gpt-5.4", "gpt-5.4-mini")[number % 2], "input_tokens": 900, "output_tokens": 80}],
            }
            for number in range(first, min(first + BATCH, count))
        ]
        api.post("/runs", runs=runs)


def trace(api: Any, count: int) -> None:
    exporter = OTLPSpanExporter(f"{api.url}/v1/traces", headers={"Authorization": f"Bearer {api.token}"}, timeout=60)
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(exporter, max_queue_size=max(512, 4 * count)))
    tracer = provider.get_tracer("benchmark")
    for _ in range(count):
        with tracer.start_as_current_span("agent", attributes=AGENT):
            for _ in range(3):
                tracer.start_span("chat", attributes=CHAT).end()
    eventually(lambda: time.sleep(0.5) or api.get("/metrics")["total"]["runs"] == count, 3600)
    provider.shutdown()


def measure_runs(server: Server, count: int) -> None:
    api = server.new_environment()
    with measured(server, f"{count:,} reported runs"):
        report(api, count)
    month = (datetime.now(UTC) - timedelta(days=30)).isoformat()
    reads = {"metrics of a day": ("/metrics", {}), "metrics of 30 days": ("/metrics", {"since": month})}
    for what, (path, query) in (reads | {"a page of runs": ("/runs", {"agent": "agent-3"})}).items():
        with measured(server, what):
            api.get(path, **query)
    with measured(server, f"{count // 10:,} reported runs in sessions of five"):
        report(api, count // 10, "turn", 5)


def measure_webhooks(server: Server) -> None:
    api, stand_ins = server.new_environment(), StandIns()
    receiver = stand_ins.serve(lambda event: {})
    api.post("/webhooks", name="hook", url=receiver.url)
    with measured(server, f"{WEBHOOK_EVENTS:,} runs, each delivered to a webhook"):
        report(api, WEBHOOK_EVENTS)
        eventually(lambda: len(receiver.calls) >= WEBHOOK_EVENTS, 600)
    stand_ins.close()


def measure_file(server: Server, megabytes: int) -> None:
    api = server.new_environment()
    with measured(server, f"upload of {megabytes} MB"):
        file = api.ok("POST", "/files", content=(os.urandom(2**20) for _ in range(megabytes)))
    with measured(server, f"download of {megabytes} MB"), api.http.stream("GET", f"/files/{file['id']}/content") as got:
        assert sum(map(len, got.iter_raw())) == file["size"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--traces", type=int, default=10_000, help="of four spans each")
    parser.add_argument("--megabytes", type=int, default=200)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder) / "home") as server:
        measure_runs(server, options.runs)
        with measured(server, f"{options.traces:,} traces made into runs"):
            trace(server.new_environment(), options.traces)
        measure_webhooks(server)
        measure_file(server, options.megabytes)


if __name__ == "__main__":
    main()
