"""Asking the run's gateway about a tool call."""

from __future__ import annotations

import http.client
import json
import time
from contextlib import closing
from typing import Any
from urllib.parse import urlsplit

from shipworthy.errors import ShipworthyError
from shipworthy.sdk.context import Context
from shipworthy.sdk.hints import jsonable

TIMEOUT_SECONDS = 60
_RETRY_DELAYS = (0.2, 0.5, 1, 2, 4)


class _Passing(Exception):
    """Trouble after which the request can be sent again."""


def _plain(value: Any) -> Any:
    try:
        return jsonable(value)
    except (ImportError, ValueError):
        return repr(value)


def _encode(body: dict[str, Any]) -> bytes:
    # The gateway takes only strict JSON, and a tool that has run must get its result on record.
    loose = json.dumps(body, default=_plain, skipkeys=True)
    return json.dumps(json.loads(loose, parse_constant=lambda _: None)).encode()


def post(context: Context, route: str, body: dict[str, Any], *, repeatable: bool = False) -> dict[str, Any]:
    """A failure here also fails the run, even if the agent catches it: its record would lack a call."""
    content, delays = _encode(body), iter(_RETRY_DELAYS)
    while True:
        try:
            return _send(context.gateway or {}, route, content, repeatable)
        except (_Passing, ShipworthyError) as problem:
            if isinstance(problem, ShipworthyError) or (delay := next(delays, None)) is None:
                context.broken = f"A tool call did not get through to the run's gateway: {problem}"
                raise ShipworthyError(context.broken) from None
        time.sleep(delay)


def _send(gateway: dict[str, Any], route: str, content: bytes, repeatable: bool) -> dict[str, Any]:
    if not gateway.get("url"):
        raise ShipworthyError("the request names no gateway.")
    address = urlsplit(gateway["url"])
    kind = http.client.HTTPSConnection if address.scheme == "https" else http.client.HTTPConnection
    headers = {"Authorization": f"Bearer {gateway.get('token')}", "Content-Type": "application/json"}
    sent = False
    try:
        with closing(kind(address.netloc, timeout=TIMEOUT_SECONDS)) as connection:
            connection.connect()
            sent = True
            connection.request("POST", address.path + route, content, headers)
            response = connection.getresponse()
            reply = response.read()
        if response.status == 200:
            return dict(json.loads(reply))
    except (OSError, http.client.HTTPException, ValueError, TypeError) as error:
        raise (_Passing if repeatable or not sent else ShipworthyError)(f"{error}.") from None
    problem = f"it answered {response.status}: {reply[:300].decode(errors='replace')}"
    raise (_Passing if response.status == 503 else ShipworthyError)(problem)
