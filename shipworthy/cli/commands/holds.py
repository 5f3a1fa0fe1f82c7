"""`shipworthy holds`."""

from typing import Annotated

import typer

from shipworthy.cli.app import AsJson, described, json_or_text, lasting_client
from shipworthy.cli.output import show, show_all

holds = described("holds", "The Review queue: runs and live tests that wait for a person.")

Note = Annotated[str | None, typer.Option(help="Kept with the decision, and passed to the agent.")]


@holds.command("list")
def list_holds(
    agent: str | None = None,
    run: str | None = None,
    status: Annotated[str, typer.Option(help="pending, decided, cancelled or all.")] = "pending",
    as_json: AsJson = False,
) -> None:
    """List the queue, oldest first."""
    found = lasting_client().holds.list(agent=agent, run=run, status=status)
    show_all(found, as_json, "id", "agent", "test", "status", "question", "item")


@holds.command("show")
def show_hold(hold: int, as_json: AsJson = False) -> None:
    """Show one hold."""
    show(lasting_client().holds.get(hold), as_json)


@holds.command()
def approve(hold: int, note: Note = None, as_json: AsJson = False) -> None:
    """Let the run go on as it proposed."""
    show(lasting_client().holds.approve(hold, note), as_json)


@holds.command()
def reject(hold: int, note: Note = None, as_json: AsJson = False) -> None:
    """Tell the run that it may not."""
    show(lasting_client().holds.reject(hold, note), as_json)


@holds.command()
def edit(
    hold: int,
    item: Annotated[str, typer.Argument(help="The whole item as it should be: JSON, plain text, or @file.")],
    note: Note = None,
    as_json: AsJson = False,
) -> None:
    """Let the run go on with a corrected item."""
    show(lasting_client().holds.edit(hold, json_or_text(item), note), as_json)
