"""OTLP/HTTP. The app also serves this router at its root, which is where exporters look."""

from fastapi import Request, Response

from api.auth import Member
from api.exact import make_router
from services.traces import otlp, receiving

router = make_router("Production")

_EXPORT = {"requestBody": {"required": True, "content": {otlp.PROTOBUF: {}, otlp.JSON: {}}}}


@router.post("/traces", openapi_extra=_EXPORT)
async def export_traces(caller: Member, request: Request) -> Response:
    """Takes OpenTelemetry traces, here or at `/v1/traces`. Each becomes a run a moment after its root span arrives."""
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    encoding = request.headers.get("content-encoding", "identity").lower()
    await caller.db.commit()  # A slow upload must not hold a connection.
    return Response(await receiving.receive(caller, await request.body(), media_type, encoding), media_type=media_type)
