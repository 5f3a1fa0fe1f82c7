"""The embedded Temporal's own web UI, passed through to admins of the `default` environment.

That UI has no sign-in, its API can start, signal and reset any workflow, and its scripts here share an origin with our
pages. So it may read, cancel and terminate and no more, it never sees our cookie, and its scripts cannot reach our API.
"""

import json
import re
from typing import Any
from urllib.parse import urlencode, urlsplit

from fastapi import FastAPI, Request, Response
from fastapi.responses import RedirectResponse

from api import auth
from runtime import home
from runtime.settings import TEMPORAL_UI_PATH as ROOT
from runtime.settings import settings
from runtime.temporal import socket_of
from services.accounts import sign_in, tokens
from services.core.database import transaction
from services.core.errors import Forbidden, NotFound, Unauthenticated, Unavailable

# A query changes nothing. The UI uses one to show where a workflow is waiting.
_ALLOWED_POST = re.compile(
    rf"{ROOT}/api/v1/namespaces/[\w.-]+/workflows/\w(?:[\w:-]|%3A)*/(cancel|terminate|query/\w+)", re.ASCII
)
_NOT_OFFERED = (
    "WorkflowSignalDisabled",
    "WorkflowUpdateDisabled",
    "WorkflowResetDisabled",
    "WorkflowPauseDisabled",
    "StartWorkflowDisabled",
    "BatchActionsDisabled",
    "ActivityCommandsDisabled",
)
_REQUEST_HEADERS = ("accept", "content-type", "x-csrf-token", "sec-fetch-site")
_CSRF_COOKIE = "_csrf"
_LARGEST_BODY = 2**16
# The UI follows a running workflow with requests that wait up to a minute.
_SECONDS = 90
_HOST = re.compile(r"[\w.-]+(:\d+)?", re.ASCII)


async def _require_operator(request: Request, bearer: auth.Bearer) -> None:
    """In a transaction of its own, so that no connection is held while Temporal takes its time."""
    async with transaction() as db:
        if bearer:
            caller = await tokens.authenticate(db, bearer.credentials)
        else:
            caller = (await sign_in.visitor(db, auth.read(request))).caller(db, tokens.FIRST_ENVIRONMENT)
        await tokens.require_operator(caller)
    if caller.role != "admin":
        raise Forbidden(f"Temporal's UI is only for admins of the {tokens.FIRST_ENVIRONMENT!r} environment.")


def _require_allowed(request: Request, path: str, by_token: bool) -> None:
    if request.method == "GET":
        return
    # Another origin's page cannot add the header without asking first, and we answer no such preflight.
    is_ours = (
        "X-CSRF-Token" in request.headers and request.headers.get("Sec-Fetch-Site", "same-origin") == "same-origin"
    )
    if not (by_token or is_ours):
        raise Forbidden("A browser may write only from the pages of Temporal's UI.")
    if request.method != "POST" or not _ALLOWED_POST.fullmatch(path):
        raise Forbidden("Through Shipworthy, Temporal's UI can only read, and cancel or terminate a workflow.")


async def _body_of(request: Request) -> bytes:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _LARGEST_BODY:
            raise Forbidden(f"A request to Temporal's UI may have {_LARGEST_BODY} bytes.")
    return body


async def _pass_through(request: Request, bearer: auth.Bearer) -> Response:
    path = request.scope["raw_path"].decode("latin-1")
    target = path + (f"?{request.url.query}" if request.url.query else "")
    try:
        await _require_operator(request, bearer)
    except Unauthenticated:
        if bearer or request.method != "GET" or "text/html" not in request.headers.get("Accept", ""):
            raise
        return RedirectResponse(f"/sign-in?{urlencode({'next': target})}", 303)
    _require_allowed(request, path, bearer is not None)
    if not (address := home.read_json(home.SERVER_FILE).get("temporal_ui_address")):
        raise NotFound("This server has no Temporal of its own, so the UI is wherever your Temporal's is.")
    response = await _fetch(request, address, target if path != ROOT else f"{ROOT}/")
    response.headers.update(_confining_headers(request))
    return response


async def _fetch(request: Request, address: str, target: str) -> Response:
    import aiohttp
    from yarl import URL

    path = socket_of(address)
    url = URL(f"http://{'localhost' if path else address}{target}", encoded=True)
    headers = {name: request.headers[name] for name in _REQUEST_HEADERS if name in request.headers}
    # We have made our own check, so the UI's is given what it wants.
    headers |= {"cookie": f"{_CSRF_COOKIE}=checked", "x-csrf-token": "checked"}
    connector, body = aiohttp.UnixConnector(path) if path else None, await _body_of(request)
    try:
        async with (
            aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(_SECONDS)) as session,
            session.request(request.method, url, headers=headers, data=body or None, allow_redirects=False) as reply,
        ):
            content = await reply.read()
    except (aiohttp.ClientError, TimeoutError):
        raise Unavailable("Temporal's UI did not answer. Try again shortly.") from None
    if reply.status == 200 and urlsplit(target).path == f"{ROOT}/api/v1/settings":
        content = json.dumps(_narrowed(json.loads(content))).encode()
    response = Response(content, reply.status, media_type=reply.headers.get("Content-Type"))
    # The UI's scripts send the header only if they find this.
    response.set_cookie(_CSRF_COOKIE, "checked", path=ROOT, samesite="strict")
    return response


def _narrowed(ui_settings: dict[str, Any]) -> dict[str, Any]:
    return ui_settings | dict.fromkeys(_NOT_OFFERED, True) | {"NotifyOnNewVersion": False}


def _confining_headers(request: Request) -> dict[str, str]:
    """A policy can name a path only together with a host. Without a scheme, it means the page's own."""
    hosts = (request.headers.get("Host", ""), request.headers.get("X-Forwarded-Host", ""), _public_host())
    ui = " ".join({f"{host}{ROOT}/" for host in hosts if _HOST.fullmatch(host)}) or "'none'"
    is_asset = request.url.path.startswith(f"{ROOT}/_app/immutable/")
    return {
        "Content-Security-Policy": (
            f"default-src {ui}; script-src {ui} 'unsafe-inline'; style-src {ui} 'unsafe-inline'; img-src {ui} data:; "
            f"font-src {ui} data:; base-uri {ui}; worker-src 'none'; frame-src 'none'; object-src 'none'; "
            "form-action 'none'; frame-ancestors 'none'"
        ),
        # It gets no handle on a window of ours that it opens.
        "Cross-Origin-Opener-Policy": "same-origin",
        "Cross-Origin-Resource-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "same-origin",
        "Cache-Control": "private, max-age=86400" if is_asset else "no-store",
    }


def _public_host() -> str:
    return urlsplit(settings().public_url).netloc


def install(app: FastAPI) -> None:
    for route in (ROOT, ROOT + "/{rest:path}"):
        app.add_api_route(
            route, _pass_through, methods=["GET", "POST", "PUT", "PATCH", "DELETE"], include_in_schema=False
        )
