"""`shipworthy agent serve`."""

import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shipworthy.cli.app import client, described, interrupt_on_sigterm
from shipworthy.errors import ShipworthyError

if TYPE_CHECKING:
    from shipworthy.evalfile.loading import EvalFile

agent = described("agent", "Host your agent.")


@agent.command()
def serve(
    source: Annotated[str, typer.Argument(help="An eval file, or a reference such as agent.py:agent.")],
    name: Annotated[str | None, typer.Option(help="The agent's name; by default, this folder's.")] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 0,
    url: Annotated[str | None, typer.Option(help="Where the server reaches it, if not at host and port.")] = None,
) -> None:
    """Register the agent as a version, and answer the server's calls until stopped."""
    from shipworthy.evalfile.loading import load

    interrupt_on_sigterm()
    client()  # Hosting is of use only with a server that stays.
    with suppress(KeyboardInterrupt):
        if ":" in source:
            _serve_reference(source, name or Path.cwd().name, host, port, url)
        else:
            keep_hosted(load(Path(source)), host=host, port=port, url=url)


def keep_hosted(
    file: "EvalFile",
    *,
    host: str = "127.0.0.1",
    port: int = 0,
    url: str | None = None,
    until: subprocess.Popen[bytes] | None = None,
) -> None:
    from shipworthy.hosting.processes import Place
    from shipworthy.running.session import opened

    with opened(file, place=Place(file.folder, file.environment, None, host, port), url=url) as session:
        process = session.process
        if not (process or until):
            raise ShipworthyError("Only a `python:` or `command:` agent can be hosted.")
        _report(session.applied["agent"], session.applied["version"]["version"], process.url if process else None)
        while until is None or until.poll() is None:
            if process and process.process.poll() is not None:
                raise process.ended()
            time.sleep(0.2)


def _serve_reference(reference: str, name: str, host: str, port: int, url: str | None) -> None:
    from shipworthy.hosting.agents import announced, start_python
    from shipworthy.hosting.processes import Place

    server = client()
    process = start_python(reference, Place(Path.cwd(), dict(os.environ), None, host, port))
    try:
        content = {"name": name, "target": {"kind": "http"}, "image": process.image, **process.ready()}
        applied = server.http.request("POST", "/apply", {"origin": "agent serve", "agent": content}, safe=True)
        with announced(server.agents, name, process, url):
            _report(name, applied["version"]["version"], process.url)
            process.process.wait()
            raise process.ended()
    finally:
        process.stop()


def _report(name: str, version: int, url: str | None) -> None:
    print(f"{name} v{version} is " + (f"hosted at {url}" if url else "registered"), flush=True)
