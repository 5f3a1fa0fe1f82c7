"""Agents, with their versions, drafts and endpoints."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from shipworthy.client.catalog import Catalog
from shipworthy.client.transport import Resource, path

if TYPE_CHECKING:
    from shipworthy.client import schemas


class Agents(Catalog["schemas.AgentView"]):
    _route = "agents"

    def create(self, name: str) -> schemas.AgentView:
        return self._post("agents", body={"name": name})

    def change(self, name: str, *, etag: str | None = None, **changes: Any) -> schemas.AgentView:
        return self._patch("agents", name, body=changes, etag=etag)

    def add_version(self, name: str, target: dict[str, Any], **content: Any) -> schemas.VersionView:
        """`content` is `image`, `capabilities`, `config` and `tools`."""
        return self._post("agents", name, "versions", body={"target": target, **content}, safe=True)

    def set_headers(self, name: str, version: int, headers: dict[str, str], *, etag: str | None = None) -> None:
        """Replace the secret headers that are sent to a version's URL. `{}` removes them."""
        self._put("agents", name, "versions", version, "headers", body={"headers": headers}, etag=etag)

    def versions(self, name: str) -> Iterator[schemas.VersionView]:
        return self._list("agents", name, "versions")

    def live(self, name: str, *, user: str | None = None, session: str | None = None) -> schemas.ServedVersion:
        """During a rollout, a `user` or a `session` may get its candidate."""
        return self._get("agents", name, "live", user=user, session=session)

    def promote(self, name: str, version: int) -> schemas.VersionView:
        return self._post("agents", name, "versions", version, "promote")

    def roll_back(self, name: str, to: int | None = None) -> schemas.VersionView:
        """Make the previous version live again. With `to`, no other version goes live, so it is safe to repeat."""
        return self._post("agents", name, "rollback", body={"to": to}, safe=to is not None)

    def deployments(self, name: str) -> Iterator[schemas.DeploymentView]:
        return self._list("agents", name, "deployments")

    def announce(
        self, name: str, image: str, url: str, headers: dict[str, str], ttl: int, stalled: float | None = None
    ) -> schemas.EndpointView:
        """Say where an image answers for the next `ttl` seconds."""
        body = {"image": image, "url": url, "headers": headers, "ttl": ttl, "stalled": stalled}
        return self._put("agents", name, "endpoints", body=body)

    def drain(self, name: str, endpoint: int, wait: float = 0) -> int:
        """Stop new calls to an endpoint. Returns how many production calls it may still have."""
        route = path("agents", name, "endpoints", endpoint, "drain")
        # Only a host that has calls to wait for also waits for a server that is restarting.
        reply = self._http.request("POST", route, safe=True, wait=wait) if wait else self._http.try_once("POST", route)
        return int(reply["calls"])

    def withdraw(self, name: str, endpoint: int) -> None:
        self._http.try_once("DELETE", path("agents", name, "endpoints", endpoint))


class Drafts(Resource):
    def get(self, agent: str) -> schemas.DraftView:
        return self._get("agents", agent, "draft")

    def change(self, agent: str, *, etag: str | None = None, **changes: Any) -> schemas.DraftView:
        """`changes` are `config`, `remove`, `based_on` and, for admins, `target` and the like."""
        return self._patch("agents", agent, "draft", body=changes, etag=etag)

    def discard(self, agent: str, *, etag: str | None = None) -> None:
        self._delete("agents", agent, "draft", etag=etag)

    def publish(self, agent: str, fingerprint: str | None = None) -> schemas.VersionView:
        return self._post("agents", agent, "publish", body={"fingerprint": fingerprint})
