"""Domain errors: why a request is refused. The API turns each into an RFC 9457 problem."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

from scoring.errors import Malformed

log = logging.getLogger(__name__)


class DomainError(Exception):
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


class Unauthenticated(DomainError):
    status = 401


class Forbidden(DomainError):
    status = 403


class NotFound(DomainError):
    status = 404


class TooSlow(DomainError):
    status = 408


class Conflict(DomainError):
    status = 409


class TooLarge(DomainError):
    status = 413


class Invalid(DomainError):
    status = 422


class Unavailable(DomainError):
    status = 503


def page(label: str, *parts: object) -> dict[str, str]:
    """For a domain error's `see`: the page on which to act, as a path within the environment."""
    return {"label": label, "page": "".join(f"/{quote(str(part), safe='')}" for part in parts)}


@contextmanager
def checking(field: str) -> Iterator[None]:
    """Report what `scoring` finds malformed as an invalid field of the request."""
    try:
        yield
    except Malformed as problem:
        raise Invalid(problem.message, ".".join(filter(None, (field, problem.field)))) from None


@contextmanager
def within(place: str) -> Iterator[None]:
    """Make a domain error's field a path from the top of the file."""
    try:
        yield
    except DomainError as error:
        error.field = ".".join(filter(None, (place, error.field)))
        raise


@contextmanager
def isolated(job: str) -> Iterator[None]:
    """For one of many jobs in a round of background work: its failure is logged, and the others go on."""
    try:
        yield
    except Exception as problem:
        log.warning("Could not %s, and will try again: %r", job, problem)
