"""OTLP/HTTP: in our API, and at the path where exporters look, which also refuses in the way that they expect."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response

from api.auth import Member
from api.exact import ExactRoute, make_router
from services.errors import Refusal
from services.traces import otlp, receiving

_EXPORT = {"requestBody": {"required": True, "content": {otlp.PROTOBUF: {}, otlp.JSON: {}}}}


def _media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


class _OtlpRoute(ExactRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def refusing_as_otlp(request: Request) -> Response:
            try:
                return await handle(request)
            except Refusal as refusal:
                media_type = otlp.PROTOBUF if _media_type(request) == otlp.PROTOBUF else otlp.JSON
                return Response(otlp.write_refusal(media_type, str(refusal)), refusal.status, media_type=media_type)

        return refusing_as_otlp


router = make_router("Production")
for_exporters = APIRouter(route_class=_OtlpRoute, include_in_schema=False)


@for_exporters.post("/v1/traces")
@router.post("/traces", openapi_extra=_EXPORT)
async def export_traces(caller: Member, request: Request) -> Response:
    """Takes OpenTelemetry traces, here or at `/v1/traces`. Each becomes a run a moment after its root span arrives."""
    media_type, encoding = _media_type(request), request.headers.get("content-encoding", "identity").lower()
    await caller.db.commit()  # A slow upload must not hold a connection.
    return Response(await receiving.receive(caller, await request.body(), media_type, encoding), media_type=media_type)
