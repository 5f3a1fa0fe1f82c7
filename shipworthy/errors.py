"""The errors that this package raises. Each one's text is a sentence fit to show to a user."""

from __future__ import annotations

from typing import Any


class ShipworthyError(Exception):
    """Something that the user can fix: a bad file, an agent that does not load, a refused request."""


class ToolError(Exception):
    """A tool's failure. A world raises it to give the agent one.

    A wrapped tool raises it in place of running: its script or its world says that it fails, or the call was refused.
    """


class ApiError(ShipworthyError):
    """A request that failed. `status` is None when no reply came."""

    def __init__(self, detail: str, status: int | None = None, problem: dict[str, Any] | None = None) -> None:
        super().__init__(detail)
        self.detail = detail
        self.status = status
        self.problem = problem or {}

    @property
    def fields(self) -> dict[str, str]:
        """What is wrong with each field that the server named."""
        return {error["field"]: error["message"] for error in self.problem.get("errors") or []}
