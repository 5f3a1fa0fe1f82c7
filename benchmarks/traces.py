"""How fast spans are taken in and made into runs, and how fast a long trace opens.

python -m benchmarks.traces [--spans N] [--long N]
"""

import argparse
import json
import secrets
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import psutil
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from benchmarks.pages import measure, signed_in
from benchmarks.production import measured
from tests.support.api import Api
from tests.support.server import Server, eventually

TARGET_SPANS_PER_SECOND, TARGET_MS = 5000, 300
# As many as OpenTelemetry's exporters send at once.
BATCH = 512
EXPORTERS = 2
PER_TRACE = 10
QUESTION, ANSWER = "Where is my order? " * 10, "It is on its way. " * 10


def _said(role: str, text: str) -> dict[str, Any]:
    return {"role": role, "parts": [{"type": "text", "content": text}]}


AGENT = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "support"}
CHAT = {
    "gen_ai.operation.name": "chat",
    "gen_ai.request.model": "gpt-4o-mini",
    "gen_ai.request.max_tokens": 500,
    "gen_ai.usage.input_tokens": 900,
    "gen_ai.usage.output_tokens": 80,
    "gen_ai.input.messages": json.dumps([_said("system", "Be brief and kind. " * 40), _said("user", QUESTION)]),
    "gen_ai.output.messages": json.dumps([_said("assistant", ANSWER)]),
}
TOOL = {
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": "find_order",
    "gen_ai.tool.call.arguments": '{"order": 7}',
    "gen_ai.tool.call.result": json.dumps({"status": "sent", "history": ANSWER}),
}
REQUEST = {"http.request.method": "GET", "url.full": "https://shop.example/orders/7", "http.response.status_code": 200}


def _pairs(attributes: dict[str, Any]) -> list[KeyValue]:
    values = (AnyValue(string_value=v) if isinstance(v, str) else AnyValue(int_value=v) for v in attributes.values())
    return [KeyValue(key=key, value=value) for key, value in zip(attributes, values, strict=True)]


def trace(length: int) -> Iterator[Span]:
    """An agent that calls a model, a tool and a service in turn: about 800 bytes a span. The root comes last."""
    trace_id, began = secrets.token_bytes(16), time.time_ns()
    steps = [("chat", _pairs(CHAT)), ("find_order", _pairs(TOOL)), ("GET", _pairs(REQUEST))]
    for number in range(2, length + 1):
        name, attributes = steps[(number - 2) % len(steps)]
        ids = {"trace_id": trace_id, "span_id": number.to_bytes(8), "parent_span_id": (1).to_bytes(8)}
        start = began + number * 10**6
        yield Span(
            **ids, name=name, attributes=attributes, start_time_unix_nano=start, end_time_unix_nano=start + 10**6
        )
    times = {"start_time_unix_nano": began, "end_time_unix_nano": began + (length + 2) * 10**6}
    yield Span(trace_id=trace_id, span_id=(1).to_bytes(8), name="support", attributes=_pairs(AGENT), **times)


def requests_of(traces: int, length: int) -> list[bytes]:
    spans, bodies = [span for _ in range(traces) for span in trace(length)], []
    for first in range(0, len(spans), BATCH):
        request = ExportTraceServiceRequest()
        request.resource_spans.add().scope_spans.add().spans.extend(spans[first : first + BATCH])
        bodies.append(request.SerializeToString())
    return bodies


def take_in(api: Api, bodies: list[bytes], runs: int) -> float:
    """The seconds from the first request until every trace is a run."""

    def send(body: bytes) -> None:
        api.http.post("/traces", content=body, headers={"Content-Type": "application/x-protobuf"}).raise_for_status()

    began = time.monotonic()
    with ThreadPoolExecutor(EXPORTERS) as exporters:
        list(exporters.map(send, bodies))
    eventually(lambda: time.sleep(0.1) or api.get("/metrics")["total"]["runs"] == runs, 3600)
    return time.monotonic() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spans", type=int, default=100_000, help=f"in traces of {PER_TRACE}")
    parser.add_argument("--long", type=int, default=1000, help="the spans of the trace that is opened")
    options = parser.parse_args()
    count = options.spans // PER_TRACE
    bodies = requests_of(count, PER_TRACE)
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder) / "home") as server:
        with measured(server, f"{count * PER_TRACE:,} spans made into {count:,} runs"):
            rate = count * PER_TRACE / take_in(server.new_environment(), bodies, count)
        api = server.new_environment()
        take_in(api, requests_of(2, options.long), 2)
        run, other = (each["id"] for each in api.every("/runs"))
        browser, process = signed_in(api), psutil.Process(server.info()["children"]["api"])
        print("first ms usual ms   CPU ms  page")
        opening = max(measure(browser, process, path) for path in (f"runs/{run}", f"runs/{run}/trace"))
        measure(browser, process, f"runs/{run}/trace/compare?with={other}")
    print(f"{rate:,.0f} spans a second are taken in; the target is {TARGET_SPANS_PER_SECOND:,}.")
    print(f"A trace of {options.long:,} spans usually opens in {opening:.0f} ms; the target is {TARGET_MS} ms.")
    sys.exit(rate < TARGET_SPANS_PER_SECOND or opening >= TARGET_MS)


if __name__ == "__main__":
    main()
