"""`shipworthy drafts`, `shipworthy pull`, and the record of what went live."""

from pathlib import Path
from typing import Annotated

import typer

from shipworthy.cli.app import AsJson, app, client, described, noun
from shipworthy.cli.options import IfMatch, Set, config_of
from shipworthy.cli.output import say, show, show_all

drafts = described("drafts", "Edit an agent's draft, and publish it.")


@drafts.command("show")
def show_draft(agent: str, as_json: AsJson = False) -> None:
    """Show the draft, and where it differs from the live version."""
    show(client().drafts.get(agent), as_json)


@drafts.command()
def edit(
    agent: str,
    settings: Set = None,
    remove: Annotated[list[str] | None, typer.Option(metavar="KEY", help="As in prompts.old. May repeat.")] = None,
    based_on: Annotated[int | None, typer.Option(help="Keep the edits on top of this version.")] = None,
    if_match: IfMatch = None,
    as_json: AsJson = False,
) -> None:
    """Change the draft's config."""
    changes = {"config": config_of(settings), "remove": remove, "based_on": based_on}
    given = {name: value for name, value in changes.items() if value}
    show(client().drafts.change(agent, etag=if_match, **given), as_json)


@drafts.command()
def discard(agent: str, if_match: IfMatch = None) -> None:
    """Make the draft a copy of the live version again."""
    client().drafts.discard(agent, etag=if_match)


@drafts.command()
def publish(agent: str, as_json: AsJson = False) -> None:
    """Make the draft live."""
    show(client().drafts.publish(agent), as_json)


@noun("agents").command()
def deployments(name: str, as_json: AsJson = False) -> None:
    """List who made which version live."""
    show_all(client().agents.deployments(name), as_json, "created_at", "action", "version", "replaced", "by")


@app.command()
def pull(file: Annotated[Path, typer.Argument(help="The eval file.")] = Path("shipworthy.yaml")) -> None:
    """Write the live version's config into the eval file and its prompt files."""
    from shipworthy.evalfile.loading import load
    from shipworthy.running.pulling import pull_live

    for line in pull_live(load(file)):
        say(line)
