"""What a child process tells its supervisor. Each notice is one byte, written to a pipe."""

import os
from contextlib import suppress
from enum import IntEnum

# The variable that holds the pipe's descriptor.
PIPE = "_SHIPWORTHY_NOTICES"


class Notice(IntEnum):
    # Starts the wait for this step of a stop afresh. A child that hangs stops asking, and so is killed.
    MORE_TIME = 1
    MIGRATING = 2
    MIGRATED = 3
    NEEDS_MODELS = 4

    def send(self) -> None:
        with suppress(KeyError, OSError):  # There is no supervisor, or it has not read the earlier notices yet.
            os.write(int(os.environ[PIPE]), bytes([self]))
