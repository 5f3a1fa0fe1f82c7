"""Refusals. The API turns each into an RFC 9457 problem."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from scoring.errors import Malformed


class Refusal(Exception):
    status = 400

    def __init__(self, message: str, field: str | None = None, line: int | None = None, **more: Any) -> None:
        super().__init__(message)
        self.message = message
        self.field = field
        self.line = line
        self.more = more

    def __str__(self) -> str:
        place = [f"line {self.line}" if self.line is not None else None, self.field]
        return ": ".join(part for part in (*place, self.message) if part)


class Unauthenticated(Refusal):
    status = 401


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404


class Conflict(Refusal):
    status = 409


class TooLarge(Refusal):
    status = 413


class Invalid(Refusal):
    status = 422


class Unavailable(Refusal):
    status = 503


@contextmanager
def checking(field: str) -> Iterator[None]:
    """Report what `scoring` finds malformed as an invalid field of the request."""
    try:
        yield
    except Malformed as problem:
        raise Invalid(problem.message, ".".join(filter(None, (field, problem.field)))) from None
