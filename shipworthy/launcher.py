"""Runs the server's commands: `python -P -m shipworthy.launcher serve`.

The server's packages have everyday names (`models`, `api`), so they are importable only in a process that starts
here, and there they come before any of the user's own.
"""

import importlib
import os
import sys
from pathlib import Path

from shipworthy.errors import ShipworthyError

NO_SERVER = (
    "This is shipworthy-sdk, which has no server: install the `shipworthy` distribution to run one, "
    "or set SHIPWORTHY_URL and SHIPWORTHY_TOKEN to use another."
)


def command(*args: str | int | os.PathLike[str]) -> list[str]:
    """The command line of a server command: `serve`, `worker`, `backup` or `restore`, and its arguments."""
    if not has_server():
        raise ShipworthyError(NO_SERVER)
    # -P keeps the working directory, and so the user's modules, off the path.
    return [sys.executable, "-P", "-m", "shipworthy.launcher", *map(str, args)]


def has_server() -> bool:
    return (server_folder() / "runtime" / "supervisor.py").exists()


def server_folder() -> Path:
    package = Path(__file__).resolve().parent
    shipped = package / "_server"
    return shipped if shipped.is_dir() else package.parent


def main() -> None:
    sys.path.insert(0, str(server_folder()))
    importlib.import_module("runtime.commands").main(sys.argv[1:])


if __name__ == "__main__":
    main()
