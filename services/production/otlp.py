"""The OTLP/HTTP wire format, in protobuf and in JSON."""

import base64
import gzip
import io
import json
import math
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from models import jsontext
from services.core.errors import DomainError, TooLarge

PROTOBUF, JSON = "application/x-protobuf", "application/json"
MAX_BYTES = 32 * 2**20


class UnsupportedType(DomainError):
    status = 415


def read_request(body: bytes, media_type: str, encoding: str) -> ExportTraceServiceRequest:
    if media_type not in (PROTOBUF, JSON):
        raise UnsupportedType(f"Send traces with the header `Content-Type: {PROTOBUF}` or `{JSON}`.")
    try:
        plain = _inflated(body, encoding)
        return ExportTraceServiceRequest.FromString(plain) if media_type == PROTOBUF else _from_json(plain)
    except (OSError, EOFError, zlib.error):
        raise DomainError(f"The body is not {encoding}, though its Content-Encoding says so.") from None
    except (DecodeError, json_format.ParseError, ValueError, TypeError, AttributeError) as problem:
        raise DomainError(f"The body is not an OTLP export of traces: {str(problem)[:200]}") from None


def _inflated(body: bytes, encoding: str) -> bytes:
    if encoding not in ("identity", "gzip", "deflate"):
        raise UnsupportedType("Send traces uncompressed, or with gzip.")
    if len(body) <= MAX_BYTES and encoding == "gzip":
        body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BYTES + 1)
    elif len(body) <= MAX_BYTES and encoding == "deflate":
        body = zlib.decompressobj().decompress(body, MAX_BYTES + 1)
    if len(body) > MAX_BYTES:
        raise TooLarge(f"An export may hold at most {MAX_BYTES // 2**20} MB; lower the exporter's batch size.")
    return body


def _from_json(body: bytes) -> ExportTraceServiceRequest:
    # Protobuf cannot hold half of a character, which an exporter leaves when it cuts a long text.
    request = json.loads(json.dumps(jsontext.loads(body), ensure_ascii=False).encode(errors="replace"))
    for span in _json_spans(request):
        span.pop("links", None)
        # OTLP writes ids in hex, where protobuf's own JSON has base64.
        for name in ("traceId", "spanId", "parentSpanId"):
            span[name] = base64.b64encode(bytes.fromhex(span.get(name) or "")).decode()
    return json_format.ParseDict(request, ExportTraceServiceRequest(), ignore_unknown_fields=True)


def _json_spans(request: Any) -> Iterator[Any]:
    for resource in request.get("resourceSpans") or ():
        for scope in resource.get("scopeSpans") or ():
            yield from scope.get("spans") or ()


def write_reply(media_type: str, rejected: int) -> bytes:
    reply = ExportTraceServiceResponse()
    if rejected:
        reply.partial_success.rejected_spans = rejected
        reply.partial_success.error_message = "A span needs a trace id of 16 bytes and a span id of 8."
    return reply.SerializeToString() if media_type == PROTOBUF else json_format.MessageToJson(reply).encode()


def write_error(media_type: str, message: str) -> bytes:
    """A `google.rpc.Status`. On the wire, the message below is the same, and it saves us a dependency."""
    if media_type == PROTOBUF:
        return ExportTracePartialSuccess(error_message=message).SerializeToString()
    return jsontext.dumps({"message": message}).encode()


def attributes_of(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    # Most values are text, and asking for that is quicker than asking what a value is.
    return {pair.key: (value := pair.value).string_value or _plain(value) for pair in pairs}


def _plain(value: AnyValue) -> Any:
    match value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return [_plain(member) for member in value.array_value.values]
        case "kvlist_value":
            return attributes_of(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
        case "double_value":
            return value.double_value if math.isfinite(value.double_value) else None
        case kind:
            return getattr(value, kind)
