"""An agent's draft."""

from typing import Any

from shipworthy.client.agents import Version
from shipworthy.client.transport import Editable, Resource, path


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
