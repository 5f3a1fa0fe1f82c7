"""Agents, with their versions, drafts and endpoints."""

from collections.abc import Iterator
from typing import Any, TypedDict

from shipworthy.client.transport import Editable, Resource, path


class StoredAgent(Editable):
    name: str
    live: int | None
    previous: int | None
    require_passing_tests: bool
    requests_per_minute: int | None
    created_at: str


class Version(Editable):
    version: int
    status: str
    fingerprint: str
    image: str | None
    target: dict[str, Any]
    capabilities: list[dict[str, Any]]
    config: dict[str, Any]
    tools: list[dict[str, Any]]
    created_by: str
    created_at: str


class Endpoint(TypedDict):
    id: int
    url: str
    expires_at: str | None


class Deployment(TypedDict):
    version: int
    replaced: int | None
    action: str
    by: str
    created_at: str


class Agents(Resource):
    def create(self, name: str) -> StoredAgent:
        return self._call(StoredAgent, "POST", "/agents", {"name": name})

    def get(self, name: str) -> StoredAgent:
        return self._call(StoredAgent, "GET", path("agents", name))

    def change(self, name: str, *, etag: str | None = None, **changes: Any) -> StoredAgent:
        return self._call(StoredAgent, "PATCH", path("agents", name), changes, etag=etag)

    def add_version(self, name: str, target: dict[str, Any], **content: Any) -> Version:
        """`content` is `image`, `capabilities`, `config` and `tools`."""
        return self._call(Version, "POST", path("agents", name, "versions"), {"target": target, **content}, safe=True)

    def set_headers(self, name: str, version: int, headers: dict[str, str], *, etag: str | None = None) -> None:
        """Replace the secret headers that are sent to a version's URL. `{}` removes them."""
        self._http.request("PUT", path("agents", name, "versions", version, "headers"), {"headers": headers}, etag=etag)

    def versions(self, name: str) -> Iterator[Version]:
        return self._http.pages(path("agents", name, "versions"))

    def live(self, name: str) -> Version:
        return self._call(Version, "GET", path("agents", name, "live"))

    def promote(self, name: str, version: int) -> Version:
        return self._call(Version, "POST", path("agents", name, "versions", version, "promote"))

    def roll_back(self, name: str, to: int | None = None) -> Version:
        """Make the previous version live again. With `to`, no other version goes live, so it is safe to repeat."""
        return self._call(Version, "POST", path("agents", name, "rollback"), {"to": to}, safe=to is not None)

    def deployments(self, name: str) -> Iterator[Deployment]:
        return self._http.pages(path("agents", name, "deployments"))

    def announce(
        self, name: str, image: str, url: str, headers: dict[str, str], ttl: int, stalled: float | None = None
    ) -> Endpoint:
        """Say where an image answers for the next `ttl` seconds."""
        body = {"image": image, "url": url, "headers": headers, "ttl": ttl, "stalled": stalled}
        return self._call(Endpoint, "PUT", path("agents", name, "endpoints"), body)

    def drain(self, name: str, endpoint: int, wait: float = 0) -> int:
        """Have an endpoint sent no more calls. Returns how many production calls it may still have."""
        route = path("agents", name, "endpoints", endpoint, "drain")
        # Only a host that has calls to wait for also waits for a server that is restarting.
        reply = self._http.request("POST", route, safe=True, wait=wait) if wait else self._http.try_once("POST", route)
        return int(reply["calls"])

    def withdraw(self, name: str, endpoint: int) -> None:
        self._http.try_once("DELETE", path("agents", name, "endpoints", endpoint))

    def list(self) -> Iterator[StoredAgent]:
        return self._http.pages("/agents")


class Draft(Editable):
    based_on: int
    changes: list[str]
    version: int | None
    fingerprint: str
    image: str | None
    target: dict[str, Any]
    capabilities: list[dict[str, Any]]
    config: dict[str, Any]
    tools: list[dict[str, Any]]


class Drafts(Resource):
    def get(self, agent: str) -> Draft:
        return self._call(Draft, "GET", path("agents", agent, "draft"))

    def change(self, agent: str, *, etag: str | None = None, **changes: Any) -> Draft:
        """`changes` are `config`, `remove`, `based_on` and, for admins, `target` and the like."""
        return self._call(Draft, "PATCH", path("agents", agent, "draft"), changes, etag=etag)

    def discard(self, agent: str, *, etag: str | None = None) -> None:
        self._http.request("DELETE", path("agents", agent, "draft"), etag=etag)

    def publish(self, agent: str, fingerprint: str | None = None) -> Version:
        return self._call(Version, "POST", path("agents", agent, "publish"), {"fingerprint": fingerprint})
