"""How a child that has been told to stop asks its supervisor for more time: it writes to a pipe."""

import os
from contextlib import suppress

# The variable that holds the pipe's descriptor.
PIPE = "_SHIPWORTHY_MORE_TIME"


def ask_for_time() -> None:
    """Starts the wait for this step of the stop afresh. A child that hangs stops asking, and so is killed."""
    with suppress(KeyError, OSError):  # There is no supervisor, or it has not read the earlier requests yet.
        os.write(int(os.environ[PIPE]), b".")
