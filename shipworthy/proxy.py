"""Connections to the server, through the proxy that HTTPS_PROXY or HTTP_PROXY names unless NO_PROXY lists its host.

Agents import this, so it uses only the standard library.
"""

from __future__ import annotations

import base64
import http.client
import ipaddress
import os
from contextlib import suppress
from typing import IO
from urllib.parse import SplitResult, unquote, urlsplit

from shipworthy.errors import ShipworthyError


def is_loopback(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
        if host == "localhost" or host.endswith(".localhost"):
            return True
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    return address.is_loopback or address.is_unspecified


def proxy_for(url: str) -> SplitResult | None:
    """None for a direct connection. This machine's own addresses never go through a proxy."""
    address = urlsplit(url)
    variable = f"{address.scheme}_proxy"
    if not (named := _setting(variable)) or is_loopback(url) or _is_exempt(address, _setting("no_proxy")):
        return None
    with suppress(ValueError):  # A port that is no number.
        proxy = urlsplit(named if "://" in named else f"http://{named}")
        if proxy.scheme == "http" and proxy.hostname and proxy.port != 0:
            return proxy
    # Its value is not quoted, since it may hold a password.
    raise ShipworthyError(
        f"{variable.upper()} must look like http://HOST:PORT. To use no proxy, add {address.hostname} to NO_PROXY."
    )


def _setting(name: str) -> str:
    """The lower-case variable wins, as in curl. Under CGI, a request's `Proxy` header could set HTTP_PROXY."""
    is_cgi = name == "http_proxy" and "REQUEST_METHOD" in os.environ
    return os.environ.get(name, "" if is_cgi else os.environ.get(name.upper(), "")).strip()


def _is_exempt(address: SplitResult, no_proxy: str) -> bool:
    """An entry is `*`, a host with or without its port, a domain, or a network such as 10.0.0.0/8."""
    host = address.hostname or ""
    port = address.port or (443 if address.scheme == "https" else 80)
    for entry in no_proxy.lower().replace(",", " ").split():
        name = entry.removesuffix(f":{port}").lstrip("*.").strip("[]")
        if entry == "*" or host == name or host.endswith(f".{name}"):
            return True
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False):
                return True
    return False


def shown(proxy: SplitResult) -> str:
    """Its host and port, without its password."""
    return proxy.netloc.rpartition("@")[2]


class Connection:
    """One request to the server at `url`. HTTPS goes through a proxy in a tunnel, so the proxy sees no token."""

    def __init__(self, url: str, proxy: SplitResult | None, timeout: float) -> None:
        address = urlsplit(url)
        kind = http.client.HTTPSConnection if address.scheme == "https" else http.client.HTTPConnection
        self._prefix = address.path
        self._headers: dict[str, str] = {}
        if proxy is None:
            self._http = kind(address.netloc, timeout=timeout)
            return
        self._http = kind(proxy.hostname or "", proxy.port or 80, timeout=timeout)
        if address.scheme == "https":
            self._http.set_tunnel(address.netloc, headers={"Host": address.netloc, **_credentials(proxy)})
        else:
            self._prefix, self._headers = url, _credentials(proxy)

    def connect(self) -> None:
        self._http.connect()

    def send(
        self, method: str, route: str, content: bytes | IO[bytes] | None, headers: dict[str, str]
    ) -> http.client.HTTPResponse:
        self._http.request(method, self._prefix + route, content, self._headers | headers)
        return self._http.getresponse()

    def close(self) -> None:
        self._http.close()


def _credentials(proxy: SplitResult) -> dict[str, str]:
    if proxy.username is None:
        return {}
    pair = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
    return {"Proxy-Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}
