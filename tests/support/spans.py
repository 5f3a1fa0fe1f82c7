"""Spans as the server reads them, made from attributes without a server."""

import hashlib
import json

from scoring.redaction import Redactor
from scoring.traces.spans import Span
from services.runs.span_reader import read_span

REDACT = Redactor(lambda text: hashlib.sha256(text.encode()).hexdigest())


def span(key, parent=None, attributes=None, at=(0, 1), *, name=None, error=None, scope=None, **more):
    """`at` is its start and end in seconds. It has been through the store."""
    bare = Span(key, parent, name or key, int(at[0] * 1e9), int(at[1] * 1e9), error, scope=scope)
    return Span(**json.loads(json.dumps(read_span(bare, attributes or {}, REDACT, **more).to_store(), allow_nan=False)))


def of_kind(kind, given=None, gave=None, **more):
    """The attributes of an OpenInference span with an input and an output."""
    attributes = {"openinference.span.kind": kind, **more}
    for side, value in (("input", given), ("output", gave)):
        if isinstance(value, str):
            attributes[f"{side}.value"] = value
        elif value is not None:
            attributes |= {f"{side}.value": json.dumps(value), f"{side}.mime_type": "application/json"}
    return attributes


def said(role, *parts):
    return {"role": role, "parts": [{"type": "text", "content": p} if isinstance(p, str) else p for p in parts]}


def asks(name, arguments):
    return {"type": "tool_call", "id": "c1", "name": name, "arguments": arguments}


def chat(asked, *answered, tokens=(100, 10), model="gpt-4o-mini"):
    """The attributes of a GenAI span for one call of a model."""
    messages = [said("user", asked)] if isinstance(asked, str) else asked
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": model}
    attributes["gen_ai.input.messages"] = json.dumps(messages)
    if answered:
        attributes["gen_ai.output.messages"] = json.dumps([said("assistant", *answered)])
    if tokens:
        attributes |= {"gen_ai.usage.input_tokens": tokens[0], "gen_ai.usage.output_tokens": tokens[1]}
    return attributes


def search(query, *contents):
    found = {f"retrieval.documents.{n}.document.content": content for n, content in enumerate(contents)}
    return of_kind("RETRIEVER", query) | found
