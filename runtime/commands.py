"""The server's commands, and the errors that they print without a traceback.

Each command imports only what it needs, since every child process starts through here.
"""

import argparse
import gc
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError

from runtime.settings import PREFIX, settings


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


def main(argv: list[str]) -> None:
    arguments = vars(_parser().parse_args(argv))
    target = arguments.pop("target")
    if "child" in arguments:
        run_child(target, *(int(value) if value.isdecimal() else value for value in arguments["child"]))
        return
    with reported():
        settings()
        pkgutil.resolve_name(target)(**arguments)


def run_child(target: str, *arguments: str | int) -> None:
    """A child's failure is ours, not the operator's: its traceback belongs in its log."""
    # It turns the collector on again once it is ready. Until then, nearly all that it makes lives for ever.
    gc.disable()
    pkgutil.resolve_name(target)(*arguments)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="shipworthy")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    serve = commands.add_parser("serve", help="run the API, the pages and the workers")
    serve.add_argument("--port", type=_port, default=8000, help="0 takes any free port (default: %(default)s)")
    serve.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    serve.add_argument("--exit-with", type=_pid, metavar="PID", help="stop when that process is gone")
    serve.add_argument("--linger", type=int, help=argparse.SUPPRESS)  # A command starts an on-demand server so.
    serve.add_argument("--with-models", action="store_true", help=argparse.SUPPRESS)  # Its command will call one.
    serve.set_defaults(target="runtime.supervisor:serve")

    worker = commands.add_parser("worker", help="run the workers alone")
    worker.set_defaults(target="runtime.supervisor:run_workers")

    backup = commands.add_parser("backup", help="write the database and the secret key to a file")
    backup.add_argument("file", type=Path)
    backup.set_defaults(target="runtime.backups:backup")

    restore = commands.add_parser("restore", help="load a backup into an empty home")
    restore.add_argument("file", type=Path)
    restore.set_defaults(target="runtime.backups:restore")

    child = commands.add_parser("child")
    child.add_argument("target", metavar="MODULE:FUNCTION")
    child.add_argument("child", nargs="*", metavar="ARGUMENT")
    return parser


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) <= 65535):
        raise argparse.ArgumentTypeError("give a number from 0 to 65535")
    return int(text)


def _pid(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 2**31):
        raise argparse.ArgumentTypeError("give a process id")
    return int(text)
