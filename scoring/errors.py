"""The two ways in which scoring says no."""

from collections.abc import Iterator
from contextlib import contextmanager


class Malformed(ValueError):
    """Something a user wrote is wrong. `field` is a dotted path into it, empty for the whole."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(field, message)
        self.field = field
        self.message = message

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message

    def under(self, parent: str) -> "Malformed":
        """The same fault, as seen from the document that holds this one at `parent`."""
        return Malformed(subfield(parent, self.field), self.message)


class Undecidable(Exception):
    """A pattern or a schema ran out of time or depth, so the value neither fits nor misfits."""


@contextmanager
def at(field: str) -> Iterator[None]:
    """What is found malformed in the block lies under this field."""
    try:
        yield
    except Malformed as error:
        raise error.under(field) from None


def subfield(*parts: object) -> str:
    return ".".join(str(part) for part in parts if part != "")
