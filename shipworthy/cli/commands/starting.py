"""`shipworthy init` and `shipworthy demo`."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shipworthy.cli.app import app, interrupt_on_sigterm
from shipworthy.cli.commands.opening import show_pages
from shipworthy.errors import ShipworthyError

if TYPE_CHECKING:
    from shipworthy.client import Client

_PACKAGE = Path(__file__).parent.parent.parent


@app.command()
def init(folder: Annotated[Path, typer.Argument(help="Where to write it.")] = Path()) -> None:
    """Write a starter: an eval file, its schema for editors, an agent and some cases. No file is overwritten."""
    sources = sorted(path for path in (_PACKAGE / "starter").iterdir() if path.is_file())
    file = folder / "shipworthy.yaml"
    if file.exists():
        raise ShipworthyError(f"{file} would be overwritten; run it, or name another folder: shipworthy init evals")
    folder.mkdir(parents=True, exist_ok=True)
    kept = [source.name for source in sources if (folder / source.name).exists()]
    for source in sources:
        if source.name not in kept:
            (folder / source.name).write_bytes(source.read_bytes())
        print(f"{'Kept your' if source.name in kept else 'Wrote'} {folder / source.name}")
    first = f"name your function and your cases in {file}, then " if kept else ""
    print(f"Next: {first}shipworthy run {file}")


@app.command()
def schema() -> None:
    """Print the eval file's JSON Schema, for editors."""
    print((_PACKAGE / "starter" / "shipworthy.schema.json").read_text(encoding="utf-8"), end="")


@app.command()
def demo() -> None:
    """Improve a small agent that needs no key: baseline, override, verdict, candidate."""
    from shipworthy.evalfile.loading import load
    from shipworthy.running.session import opened
    from shipworthy.running.story import tell

    interrupt_on_sigterm()
    with opened(load(_PACKAGE / "demo" / "shipworthy.yaml")) as session:
        if not tell(session):
            raise typer.Exit(3)
        if sys.stdin.isatty() and sys.stdout.isatty():
            _offer_pages(session.client)


def _offer_pages(connection: "Client") -> None:
    """A server that the demo started stops with the demo, so this waits while the pages are in use."""
    with suppress(typer.Abort, KeyboardInterrupt, EOFError):
        if typer.confirm("\nSee these results in the browser?", default=True):
            show_pages(connection, f"experiments/{next(connection.experiments.list())['id']}")
            input("Press Enter when you are done. To come back: shipworthy serve, then shipworthy open. ")
