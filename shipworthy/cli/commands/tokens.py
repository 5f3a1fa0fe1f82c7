"""`shipworthy tokens`."""

from typing import Annotated

import typer

from shipworthy.cli.app import AsJson, client, described
from shipworthy.cli.output import show, show_all

tokens = described("tokens", "Issue and revoke tokens.")


@tokens.command("list")
def list_tokens(as_json: AsJson = False) -> None:
    """List the environment's tokens."""
    show_all(client().tokens.list(), as_json, "id", "name", "role", "owner", "revoked_at")


@tokens.command()
def create(
    name: str,
    role: Annotated[str, typer.Option(help="viewer, member, admin or builder.")] = "member",
    as_json: AsJson = False,
) -> None:
    """Issue a token. It is shown this once."""
    show(client().tokens.create(name, role), as_json)


@tokens.command()
def revoke(token_id: int, as_json: AsJson = False) -> None:
    """Revoke a token, by its id."""
    show(client().tokens.revoke(token_id), as_json)
