"""`shipworthy agent serve`."""

import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shipworthy.cli.app import described, interrupt_on_sigterm, lasting_client
from shipworthy.cli.options import Branch
from shipworthy.errors import ShipworthyError

if TYPE_CHECKING:
    from shipworthy.evalfile.loading import EvalFile
    from shipworthy.hosting.offers import Offer

agent = described("agent", "Host your agent.")


@agent.command()
def serve(
    source: Annotated[str, typer.Argument(help="An eval file, or a reference such as agent.py:agent.")],
    name: Annotated[str | None, typer.Option(help="The agent's name; by default, this folder's.")] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 0,
    url: Annotated[str | None, typer.Option(help="Where the server reaches it, if not at host and port.")] = None,
    branch: Branch = None,
) -> None:
    """Register the agent as a version, and answer the server's calls until stopped."""
    from shipworthy.evalfile.loading import load

    interrupt_on_sigterm()
    lasting_client()  # Hosting is of use only with a server that stays.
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
    from shipworthy.running.session import opened

    place = Place(file.folder, file.environment, None, host, port)
    with opened(file, place=place, url=url, to_all=True, branch=branch) as session:
        evaluators = [each for part in file.shape.evals for each in part.evaluators]
        hosts_checks = any(isinstance(each, dict) and "python" in each for each in evaluators)
        if session.endpoint is None and until is None and not hosts_checks:
            raise ShipworthyError("There is nothing to host: the server calls this file's agent by itself.")
        _stay(session.offer, session.applied, until)


def _serve_reference(reference: str, name: str, host: str, port: int, url: str | None) -> None:
    from shipworthy.hosting.agents import start_python
    from shipworthy.hosting.offers import Offer
    from shipworthy.hosting.processes import Place

    server = lasting_client()
    process = start_python(reference, Place(Path.cwd(), dict(os.environ), None, host, port))
    try:
        offer = Offer(server, process, url=url)
        content = {"name": name, "target": {"kind": "http"}, **offer.declared}
        applied = server.http.request("POST", "/apply", {"origin": "agent serve", "agent": content}, safe=True)
        with offer.made(name, to_all=True):
            _stay(offer, applied)
    finally:
        process.stop()


def _stay(offer: "Offer", applied: dict[str, Any], until: subprocess.Popen[bytes] | None = None) -> None:
    print(f"{applied['agent']} v{applied['version']['version']} is {offer.describe()}", flush=True)
    while until is None or until.poll() is None:
        offer.check()
        time.sleep(0.2)
