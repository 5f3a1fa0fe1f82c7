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
from typing import IO, Any, TypeVar
from urllib.parse import quote, urlencode, urlsplit

from shipworthy.errors import ApiError
from shipworthy.proxy import Connection, proxy_for, shown

T = TypeVar("T")

_RETRY_DELAYS = (0.2, 0.5, 1, 2, 4)
_RETRYABLE = (None, 408, 429, 502, 503, 504)


def path(*parts: str | int) -> str:
    """A route from its parts. Each is escaped, so a name with a slash stays one part."""
    return "".join("/" + quote(str(part), safe="") for part in parts)


def given(**values: Any) -> dict[str, Any]:
    """The values that are not None."""
    return {name: value for name, value in values.items() if value is not None}


class Transport:
    def __init__(self, url: str, token: str, timeout: float = 300) -> None:
        self.url = url.strip().rstrip("/").removesuffix("/api/v1")
        address = urlsplit(self.url)
        if address.scheme not in ("http", "https") or not address.hostname:
            raise ApiError(f"The server's address must start with http:// or https://, and {url!r} does not.")
        self.authorization = {"Authorization": f"Bearer {token.strip()}"}
        self._timeout = timeout
        self.proxy = proxy_for(self.url)
        self.before_post: Callable[[str], None] = lambda route: None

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
        """Sends JSON and returns the reply, trying again while the server is down.

        An `Idempotency-Key` keeps a write from acting twice. A `safe` request, like a PUT, can be repeated without one.
        With `etag`, a write is refused if what it edits has changed since that was read; an empty one stands for a read
        that found nothing.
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
        """A request without retries, for clean-up that must not wait for a server that is down."""
        with self.open(method, route) as response:
            return json.loads(response.read() or "null")

    def pages(self, route: str, **query: Any) -> Iterator[Any]:
        """Every item of a list, fetched a page at a time."""
        cursor = None
        while True:
            page = self.request("GET", route, limit=1000, short="true", cursor=cursor, **query)
            yield from page["items"]
            if (cursor := page["next"]) is None:
                return

    def upload(self, route: str, file: str | os.PathLike[str], **query: Any) -> Any:
        """Stream a file as the body, with its name in `filename`."""
        source = Path(file)
        headers = {"Content-Type": "application/octet-stream", "Content-Length": str(source.stat().st_size)}
        headers["Idempotency-Key"] = _new_key()
        query.setdefault("filename", source.name)

        def send() -> Any:
            with (
                source.open("rb") as content,
                self.open("POST", route, content, headers, **query) as reply,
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
        if method == "POST":
            self.before_post(route)
        asked = urlencode(given(**query), doseq=True)
        target = f"/api/v1{route}{'?' if asked else ''}{asked}"
        try:
            with closing(Connection(self.url, self.proxy, self._timeout + query.get("wait", 0))) as connection:
                response = connection.send(method, target, content, self.authorization | (headers or {}))
                if response.status >= 300:
                    raise _error_of(response, self.where)
                yield response
        except (OSError, http.client.HTTPException, json.JSONDecodeError) as error:
            raise ApiError(f"No answer from Shipworthy at {self.where}: {error}.") from None

    @property
    def where(self) -> str:
        """The server's address and the proxy's, for an error message."""
        return f"{self.url} (through the proxy {shown(self.proxy)})" if self.proxy else self.url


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


class Resource:
    """The base of `client.datasets` and its like. Each helper takes a route in parts, and the options of `request`."""

    def __init__(self, http: Transport) -> None:
        self._http = http

    def _get(self, *route: str | int, **query: Any) -> Any:
        return self._http.request("GET", path(*route), **query)

    def _list(self, *route: str | int, **query: Any) -> Iterator[Any]:
        return self._http.pages(path(*route), **query)

    def _post(self, *route: str | int, **options: Any) -> Any:
        return self._http.request("POST", path(*route), **options)

    def _put(self, *route: str | int, **options: Any) -> Any:
        return self._http.request("PUT", path(*route), **options)

    def _patch(self, *route: str | int, **options: Any) -> Any:
        return self._http.request("PATCH", path(*route), **options)

    def _delete(self, *route: str | int, **options: Any) -> Any:
        return self._http.request("DELETE", path(*route), **options)
