"""The error that a server command prints as it is, without a traceback."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError

from runtime.settings import PREFIX


class CommandError(Exception):
    """Something that the operator can put right; the message says what, and how."""


@contextmanager
def reported() -> Iterator[None]:
    """Turn what the operator can put right into one line on stderr and a non-zero exit."""
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        name = "".join(f" {PREFIX}{field}".upper() for field in first["loc"])
        sys.exit(f"Bad setting{name}: {first['msg'].removeprefix('Value error, ')}.")
    except (CommandError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
