"""HTTP to the API, on the standard library so that the client imports quickly."""

import http.client
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Any, TypedDict, TypeVar
from urllib.parse import quote, urlencode, urlsplit

from shipworthy.errors import ApiError

T = TypeVar("T")

_RETRY_DELAYS = (0.2, 0.5, 1, 2, 4)
_RETRYABLE = (None, 429, 502, 503, 504)


def path(*parts: str | int) -> str:
    """A route from its parts, each of which stays one part whatever it holds."""
    return "".join("/" + quote(str(part), safe="") for part in parts)


class Transport:
    def __init__(self, url: str, token: str, timeout: float = 300) -> None:
        self.url = url.strip().rstrip("/").removesuffix("/api/v1")
        self._address = urlsplit(self.url)
        if self._address.scheme not in ("http", "https") or not self._address.hostname:
            raise ApiError(f"The server's address must start with http:// or https://, and {url!r} does not.")
        self.authorization = {"Authorization": f"Bearer {token.strip()}"}
        self._timeout = timeout

    def request(
        self,
        method: str,
        route: str,
        body: Any = None,
        *,
        key: str | None = None,
        safe: bool = False,
        etag: str | None = None,
        **query: Any,
    ) -> Any:
        """Tried again when the server is away. An `Idempotency-Key` keeps a write from acting twice.

        A `safe` request, like a PUT, can be repeated without one. With `etag`, a write is refused if what it edits
        has changed since that was read; an empty one stands for a read that found nothing.
        """
        headers = {"Content-Type": "application/json"}
        if etag is not None:
            headers |= {"If-Match": f'"{etag}"'} if etag else {"If-None-Match": "*"}
        if key or etag is not None or not (safe or method in ("GET", "PUT")):
            headers["Idempotency-Key"] = key or _new_key()
        content = None if body is None else json.dumps(body).encode()

        def send() -> Any:
            with self.open(method, route, content, headers, **query) as response:
                reply, tag = json.loads(response.read() or "null"), response.getheader("ETag")
                return reply | {"etag": tag.removeprefix("W/").strip('"')} if tag and isinstance(reply, dict) else reply

        return _with_retries(send)

    def try_once(self, method: str, route: str) -> Any:
        """For cleaning up on the way out, which is not worth waiting for a server that is away."""
        with self.open(method, route) as response:
            return json.loads(response.read() or "null")

    def pages(self, route: str, **query: Any) -> Iterator[Any]:
        """Every item of a list, fetched a page at a time."""
        cursor = None
        while True:
            page = self.request("GET", route, limit=1000, cursor=cursor, **query)
            yield from page["items"]
            if (cursor := page["next"]) is None:
                return

    def upload(self, route: str, file: str | os.PathLike[str], **query: Any) -> Any:
        """Stream a file as the body, with its name in `filename`."""
        source = Path(file)
        headers = {"Content-Type": "application/octet-stream", "Content-Length": str(source.stat().st_size)}
        headers["Idempotency-Key"] = _new_key()

        def send() -> Any:
            with (
                source.open("rb") as content,
                self.open("POST", route, content, headers, filename=source.name, **query) as reply,
            ):
                return json.load(reply)

        return _with_retries(send)

    def download(self, route: str, target: str | os.PathLike[str]) -> None:
        """`target` changes only once all of it has arrived."""
        with tempfile.TemporaryFile() as received:
            with self.open("GET", route) as response:
                shutil.copyfileobj(response, received)
                if response.length:
                    raise http.client.IncompleteRead(b"", response.length)
            received.seek(0)
            with open(target, "wb") as file:
                shutil.copyfileobj(received, file)

    @contextmanager
    def open(
        self,
        method: str,
        route: str,
        content: bytes | IO[bytes] | None = None,
        headers: dict[str, str] | None = None,
        **query: Any,
    ) -> Iterator[http.client.HTTPResponse]:
        """One attempt, for bodies that are streamed. Redirects are not followed, since they would carry the token."""
        kind = http.client.HTTPSConnection if self._address.scheme == "https" else http.client.HTTPConnection
        given = urlencode({name: value for name, value in query.items() if value is not None}, doseq=True)
        target = f"{self._address.path}/api/v1{route}{'?' if given else ''}{given}"
        try:
            with closing(kind(self._address.netloc, timeout=self._timeout + query.get("wait", 0))) as connection:
                connection.request(method, target, content, self.authorization | (headers or {}))
                response = connection.getresponse()
                if response.status >= 300:
                    raise _error_of(response, self.url)
                yield response
        except (OSError, http.client.HTTPException, json.JSONDecodeError) as error:
            raise ApiError(f"No answer from Shipworthy at {self.url}: {error}.") from None


def _new_key() -> str:
    return os.urandom(16).hex()


def _with_retries(send: Callable[[], T]) -> T:
    for delay in _RETRY_DELAYS:
        try:
            return send()
        except ApiError as error:
            if error.status not in _RETRYABLE:
                raise
        time.sleep(delay)
    return send()


def _error_of(response: http.client.HTTPResponse, url: str) -> ApiError:
    try:
        problem = json.loads(response.read())
        return ApiError(str(problem["detail"]), response.status, problem)
    except (ValueError, KeyError, TypeError):
        return ApiError(f"The server at {url} answered {response.status} {response.reason}.", response.status)


class Editable(TypedDict, total=False):
    """A thing that was read or saved on its own, not in a list, has an `etag`. Pass it to the call that edits it."""

    etag: str


class Resource:
    """The base of `client.datasets` and its like."""

    def __init__(self, http: Transport) -> None:
        self._http = http

    def _call(self, kind: type[T], method: str, route: str, body: Any = None, **more: Any) -> T:
        reply: T = self._http.request(method, route, body, **more)
        return reply
