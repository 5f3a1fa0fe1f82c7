"""OpenTelemetry spans to export, and an agent that exports its own."""

TRACE = "5b8efff798038103d269b633813fc60c"
CHAIN = {
    "openinference.span.kind": "CHAIN",
    "shipworthy.agent": "My agent!",
    "session.id": "s\x00",
    "input.value": '{"question": "Why?"}',
    "input.mime_type": "application/json",
    "output.value": "Because \ud83d",
}
LLM = {
    "openinference.span.kind": "LLM",
    "llm.model_name": "home-made",
    "llm.token_count.prompt": 30,
    "llm.token_count.completion": 4,
    "input.value": "raw",
    "llm.input_messages.0.message.role": "user",
    "llm.input_messages.0.message.contents.0.message_content.text": "Why?",
    "llm.output_messages.0.message.role": "assistant",
    "llm.output_messages.0.message.content": "Since.",
}
INSTRUMENTED = """
import os, shipworthy
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

headers = {"Authorization": "Bearer " + os.environ["TOKEN"]}
provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(os.environ["URL"] + "/v1/traces", headers=headers)))
provider.get_tracer("t").start_span("at load").end()
reporter = shipworthy.Reporter("agent", url=os.environ["URL"], token=os.environ["TOKEN"])

@reporter.watch
async def agent(file_id: str, context: shipworthy.Context):
    provider.get_tracer("t").start_span("chat", attributes={"gen_ai.operation.name": "chat"}).end()
    text = context.ask("read", "Is this right?", context.files.read(file_id).decode()).item
    context.memory["a/b?"] = context.memory.get("a/b?", 0) + 1
    context.memory["gone"] = None
    del context.memory["gone"]
    return {"text": text, "memory": dict(context.memory)}
"""


def json_span(number, parent, attributes, trace=TRACE, **more):
    values = [
        {"key": key, "value": {"stringValue": value} if isinstance(value, str) else {"intValue": str(value)}}
        for key, value in attributes.items()
    ]
    times = {"startTimeUnixNano": str(1772359200 * 10**9 + number), "endTimeUnixNano": (1772359210 - number) * 10**9}
    ids = {"traceId": trace, "spanId": f"{number:016X}", "parentSpanId": f"{parent:016x}" if parent else ""}
    return {**ids, **times, "name": "step", "kind": 1, "attributes": values, "unknown": 1, **more}


def export(api, *spans):
    return api.ok("POST", "/traces", {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]})
