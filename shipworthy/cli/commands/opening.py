"""`shipworthy open`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from shipworthy.cli.app import app, lasting_client

if TYPE_CHECKING:
    from shipworthy.client import Client


@app.command("open")
def open_pages(page: Annotated[str, typer.Argument(help="Such as `matrix` or `experiments/ID`.")] = "") -> None:
    """Open the web app, signed in as your admin token. Prints the link, which works once."""
    show_pages(lasting_client(), page)


def show_pages(connection: "Client", page: str) -> None:
    import webbrowser

    link = connection.tokens.sign_in_link(page)["url"]
    print(link, flush=True)
    if sys.stdout.isatty():
        webbrowser.open(link)
