"""A route that is prepared when it is first asked for.

FastAPI works out a route's parameters and schemas as it is declared. For all of ours that is a fifth of a cold start,
and one command uses a dozen.
"""

from collections.abc import Callable
from typing import Any

from fastapi.routing import APIRoute
from starlette.routing import Match, compile_path
from starlette.types import Scope


class LazyRoute(APIRoute):
    """Add it to the app's own list: `include_router` would prepare it at once."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        self.path, self.endpoint = path, endpoint
        self._options: dict[str, Any] | None = options
        self._start = path.partition("{")[0]

    def prepare(self) -> None:
        options, self._options = vars(self).get("_options"), None
        if options is not None:
            super().__init__(self.path, self.endpoint, **options)

    def __getattr__(self, name: str) -> Any:
        """Called for any attribute that is not there, as most are not until the route is prepared."""
        self.prepare()
        return object.__getattribute__(self, name)

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        if not scope["path"].startswith(self._start):
            return Match.NONE, {}
        if "path_regex" not in vars(self):
            self.path_regex = compile_path(self.path)[0]
        return super().matches(scope) if self.path_regex.match(scope["path"]) else (Match.NONE, {})
