"""The commands that keep a process running (`serve`, `worker`, `agent serve`, `mcp`), and those that operate it."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from shipworthy import launcher
from shipworthy.cli.app import AsJson, Branch, app, client, command_group, interrupt_on_sigterm, lasting_client
from shipworthy.errors import ShipworthyError

if TYPE_CHECKING:
    from shipworthy.client import Client, schemas
    from shipworthy.evalfile.loader import EvalFile
    from shipworthy.hosting.endpoints import Registration


def _exec_server(*arguments: str | int | Path) -> NoReturn:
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
        _exec_server(*arguments, *(["--exit-with", str(exit_with)] if exit_with else []))
    from shipworthy.evalfile.loader import load
    from shipworthy.runner.server import wait_until_ready

    loaded = load(file)
    interrupt_on_sigterm()
    for name in ("SHIPWORTHY_URL", "SHIPWORTHY_TOKEN"):  # The file goes to this server, not to another.
        os.environ.pop(name, None)
    with _running(launcher.command(*arguments, "--exit-with", exit_with or os.getpid())) as server:
        wait_until_ready(server)
        keep_hosted(loaded, until=server)


@contextmanager
def _running(command: list[str]) -> Iterator[subprocess.Popen[bytes]]:
    """Runs the server as a child and forwards our signals to it: the first stops it gently, a second at once."""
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
def status(as_json: AsJson = False) -> None:
    """Say whether a server is running on the home, and what it is doing."""
    from shipworthy.cli.output import show
    from shipworthy.runner.status import in_words, server_status

    found = server_status()
    show(found, as_json, lambda: print(in_words(found)))


@app.command()
def stop(as_json: AsJson = False) -> None:
    """Stop the home's server. Running experiments go on at the next start."""
    from shipworthy.cli.output import show
    from shipworthy.runner.status import stop_in_words, stop_server

    stopped = stop_server()
    show(stopped, as_json, lambda: print(stop_in_words(stopped)))


@app.command()
def worker() -> None:
    """Run the workers alone."""
    _exec_server("worker")


@app.command()
def backup(file: Path) -> None:
    """Write the database and the secret key to a file."""
    _exec_server("backup", "--", file)


@app.command()
def restore(file: Path) -> None:
    """Load a backup into an empty home."""
    _exec_server("restore", "--", file)


hosting = command_group("agent", "Host your agent.")


@hosting.command("serve")
def serve_agent(
    source: Annotated[str, typer.Argument(help="An eval file, or a reference such as agent.py:agent.")],
    name: Annotated[str | None, typer.Option(help="The agent's name; by default, this folder's.")] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 0,
    url: Annotated[str | None, typer.Option(help="Where the server reaches it, if not at host and port.")] = None,
    branch: Branch = None,
) -> None:
    """Register the agent as a version, and answer the server's calls until stopped."""
    from shipworthy.evalfile.loader import load

    interrupt_on_sigterm()
    lasting_client(hold=False)  # Hosting is of use only with a server that stays.
    with suppress(KeyboardInterrupt):
        if ":" in source:
            _serve_reference(source, name or Path.cwd().name, host, port, url)
        else:
            file = load(Path(source))
            keep_hosted(file, host=host, port=port, url=url, branch=file.branch(branch))


def keep_hosted(
    file: "EvalFile",
    *,
    host: str = "127.0.0.1",
    port: int = 0,
    url: str | None = None,
    branch: str | None = None,
    until: subprocess.Popen[bytes] | None = None,
) -> None:
    from shipworthy.hosting.processes import Place
    from shipworthy.runner.session import opened

    place = Place(file.folder, file.environment, None, host, port)
    with opened(file, place=place, url=url, to_all=True, branch=branch) as session:
        parts = [part for listed in file.spec.with_evaluators().values() for part in listed]
        evaluators = [each for part in parts for each in part.evaluators]
        hosts_checks = any(isinstance(each, dict) and "python" in each for each in evaluators)
        if session.endpoint is None and until is None and not hosts_checks:
            raise ShipworthyError("There is nothing to host: the server calls this file's agent by itself.")
        _keep_registered(session.registration, session.applied, until)


def _serve_reference(reference: str, name: str, host: str, port: int, url: str | None) -> None:
    from shipworthy.hosting.agents import start_python
    from shipworthy.hosting.endpoints import Registration
    from shipworthy.hosting.processes import Place

    server = lasting_client(hold=False)
    process = start_python(reference, Place(Path.cwd(), dict(os.environ), None, host, port))
    try:
        registration = Registration(server, process, url=url)
        content = {"name": name, "target": {"kind": "http"}, **registration.declared}
        applied = server.apply({"origin": "agent serve", "agent": content})
        with registration.open(name, to_all=True):
            _keep_registered(registration, applied)
    finally:
        process.stop()


def _keep_registered(
    registration: "Registration", applied: "schemas.Applied", until: subprocess.Popen[bytes] | None = None
) -> None:
    print(f"{applied['agent']} v{applied['version']['version']} is {registration.describe()}", flush=True)
    while until is None or until.poll() is None:
        registration.check()
        time.sleep(0.2)


@app.command()
def mcp() -> None:
    """Serve a coding agent over MCP, on standard input and output."""
    if find_spec("mcp") is None:
        raise ShipworthyError("This command needs the MCP library: pip install mcp")
    from shipworthy.mcp import server

    server.serve()


@app.command("open")
def open_pages(page: Annotated[str, typer.Argument(help="Such as `matrix` or `experiments/ID`.")] = "") -> None:
    """Open the web app, signed in as your admin token. Prints the link, which works once."""
    from shipworthy.runner.server import linger_seconds

    show_pages(client() if linger_seconds() else lasting_client(), page)


def show_pages(connection: "Client", page: str) -> None:
    import webbrowser

    link = connection.tokens.sign_in_link(page)["url"]
    print(link, flush=True)
    if sys.stdout.isatty():
        webbrowser.open(link)
