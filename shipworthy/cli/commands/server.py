"""The commands that run the server."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from shipworthy import launcher
from shipworthy.cli.app import app, interrupt_on_sigterm


def _become(*arguments: str | int | Path) -> NoReturn:
    """Replace this process, so that signals reach the server itself."""
    os.execv(sys.executable, launcher.command(*arguments))


@app.command()
def serve(
    file: Annotated[Path | None, typer.Argument(help="An eval file to apply, whose agent stays hosted.")] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    exit_with: Annotated[int | None, typer.Option(metavar="PID", help="Stop when that process is gone.")] = None,
) -> None:
    """Run the API, the pages and the workers."""
    arguments: list[str | int] = ["serve", "--port", port, "--host", host]
    if file is None:
        _become(*arguments, *(["--exit-with", str(exit_with)] if exit_with else []))
    from shipworthy.cli.commands.agent import keep_hosted
    from shipworthy.evalfile.loading import load
    from shipworthy.running.server import wait_until_ready

    loaded = load(file)
    interrupt_on_sigterm()
    for name in ("SHIPWORTHY_URL", "SHIPWORTHY_TOKEN"):  # The file goes to this server, not to another.
        os.environ.pop(name, None)
    with _running(launcher.command(*arguments, "--exit-with", exit_with or os.getpid())) as server:
        wait_until_ready(server)
        keep_hosted(loaded, until=server)


@contextmanager
def _running(command: list[str]) -> Iterator[subprocess.Popen[bytes]]:
    """A server that gets each of our signals once, so that it stops along with the agent, and at once on a second."""
    server = subprocess.Popen(command, start_new_session=True)
    signalled = False

    def pass_on(number: int, _frame: object) -> None:
        nonlocal signalled
        signalled = True
        server.send_signal(number)
        raise KeyboardInterrupt

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) is signal.default_int_handler:
            signal.signal(number, pass_on)
    try:
        with suppress(KeyboardInterrupt):
            yield server
    finally:
        if not signalled:
            server.terminate()
        while server.poll() is None:
            with suppress(KeyboardInterrupt):
                server.wait()


@app.command()
def worker() -> None:
    """Run the workers alone."""
    _become("worker")


@app.command()
def backup(file: Path) -> None:
    """Write the database and the secret key to a file."""
    _become("backup", "--", file)


@app.command()
def restore(file: Path) -> None:
    """Load a backup into an empty home."""
    _become("restore", "--", file)
