"""Every error leaves as an RFC 9457 problem that names the field or line, and never echoes the input."""

import errno
import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import psycopg
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from sqlalchemy.exc import DataError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from api.bodies import Unreadable
from api.routes import encode
from services.core.database import OUTAGES, is_over_limit
from services.core.errors import DomainError, TooSlow
from services.maintenance import monitoring

MEDIA_TYPE = "application/problem+json"
MOST_ERRORS = 20
_IN_WORDS = {
    "extra_forbidden": "There is no such field",
    "missing": "Fill this in.",
    "string_pattern_mismatch": "This is not in the right form. Copy it whole from where it was shown.",
}
DISK_FULL = "The server's disk is full. What was stored is safe; free some space and try again."
log = logging.getLogger(__name__)


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None, **more: Any) -> Response:
    body = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail, **more}
    challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    return Response(encode(body), status, {**challenge, **(headers or {})}, MEDIA_TYPE)


async def _refused(_: Request, refusal: DomainError) -> Response:
    place: dict[str, Any] = {} if refusal.line is None else {"line": refusal.line}
    if refusal.field:
        place["errors"] = [{"field": refusal.field, "message": refusal.message}]
    headers = {"Connection": "close"} if isinstance(refusal, TooSlow) else None
    return problem(refusal.status, str(refusal), headers, **place, **refusal.more)


async def _invalid(_: Request, invalid: RequestValidationError) -> Response:
    if isinstance(invalid.body, Unreadable):
        return problem(422, invalid.body.message)
    if isinstance(invalid.body, bytes):
        return problem(422, "Send the body as JSON, with the header `Content-Type: application/json`.")
    errors = [_field_error(error) for error in invalid.errors()[:MOST_ERRORS]]
    return problem(422, "; ".join(f"{error['field']}: {error['message']}" for error in errors), errors=errors)


def _field_error(error: Mapping[str, Any]) -> dict[str, str]:
    field = ".".join(map(str, error["loc"][1:])) or error["loc"][0]
    message = _IN_WORDS.get(error["type"], error["msg"])
    return {"field": field[:200], "message": message.removeprefix("Value error, ")}


async def _http_error(_: Request, error: HTTPException) -> Response:
    return problem(error.status_code, error.detail, error.headers)


async def _bad_value(request: Request, error: DataError) -> Response:
    log.info("Postgres refused a value of %s: %s", request.url.path, type(error.orig).__name__)
    return problem(422, "The request holds a value that cannot be a name or an id, such as a NUL character.")


async def _outage(_: Request, outage: Exception) -> Response:
    cause = getattr(outage, "orig", outage)
    log.warning("Postgres is not available: %s", cause)
    if isinstance(cause, psycopg.errors.DiskFull) or monitoring.home_is_full():
        return problem(507, DISK_FULL)
    if is_over_limit(outage):
        advice = "Ask for less at once, or have its limits raised, such as statement_timeout."
        return problem(500, f"The database gave up on this request, which took too long or was too large. {advice}")
    return without_postgres()


def without_postgres() -> Response:
    if monitoring.home_is_full():
        return problem(507, DISK_FULL)
    return problem(503, "The database is not available. Try again shortly.", {"Retry-After": "1"})


async def _gone(_: Request, __: ClientDisconnect) -> Response:
    return problem(400, "The connection closed before the whole body had arrived.")


async def _crashed(_: Request, crash: Exception) -> Response:
    if isinstance(crash, OSError) and crash.errno == errno.ENOSPC:
        return problem(507, DISK_FULL)
    return problem(500, "Something went wrong on our side; the server's log has the details.")


def install(app: FastAPI) -> None:
    handlers: dict[type[Exception], Any] = {
        DomainError: _refused,
        RequestValidationError: _invalid,
        HTTPException: _http_error,
        DataError: _bad_value,
        ClientDisconnect: _gone,
        **dict.fromkeys(OUTAGES, _outage),
        Exception: _crashed,
    }
    for kind, handler in handlers.items():
        app.add_exception_handler(kind, handler)
