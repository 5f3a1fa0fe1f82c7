"""`Idempotency-Key` on writing routes. `ExactRoute` applies it, so a route does nothing to get it."""

import hashlib
from collections.abc import Awaitable, Callable

from fastapi import Request, Response

from services.caller import Caller
from services.errors import Invalid
from services.idempotency import KeyedRequest, Reply

HEADER = "Idempotency-Key"
LONGEST_KEY = 200
PARAMETER = {
    "name": HEADER,
    "in": "header",
    "description": "Sent again with the same request within 24 hours, it gets the first reply and does nothing.",
    "schema": {"type": "string", "minLength": 1, "maxLength": LONGEST_KEY},
}


class _AlreadyDone(Exception):
    def __init__(self, reply: Reply) -> None:
        self.reply = reply


async def run_once(
    caller: Caller, request: Request, work: Callable[[], Awaitable[Response]], *, is_upload: bool
) -> Response:
    """Do the work unless the request's key has done it.

    An upload calls `claim` itself, once its file is in. Traces never do: a span is stored once by its own id.
    """
    if HEADER not in request.headers:
        return await work()
    if not 1 <= len(request.headers[HEADER]) <= LONGEST_KEY:
        raise Invalid(f"A key has 1 to {LONGEST_KEY} characters.", HEADER)
    try:
        if not is_upload:
            await claim(caller, request, hashlib.sha256(await request.body()).hexdigest())
        response = await work()
    except _AlreadyDone as done:
        return Response(done.reply.body, done.reply.status, done.reply.headers | {"Idempotent-Replayed": "true"})
    if keyed := getattr(request.state, "keyed", None):
        await keyed.store(Reply(response.status_code, dict(response.headers), bytes(response.body).decode()))
    return response


async def claim(caller: Caller, request: Request, body_digest: str) -> None:
    """Take the request's key for this transaction. If it has been used, the route ends here with the first reply."""
    route, content = f"{request.method} {request.scope['path']}", f"{body_digest} {request.url.query}"
    request.state.keyed = KeyedRequest(caller, route, request.headers[HEADER], content)
    if reply := await request.state.keyed.earlier_reply():
        raise _AlreadyDone(reply)
