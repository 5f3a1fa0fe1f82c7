"""`shipworthy agents` and `shipworthy drafts`."""

from typing import TYPE_CHECKING, Annotated

import typer

from shipworthy.cli.app import AsJson, IfMatch, Set, client, command_group, config_of, secret_in
from shipworthy.cli.catalog import catalog_group
from shipworthy.cli.output import say, show, show_all
from shipworthy.errors import ShipworthyError

if TYPE_CHECKING:
    from shipworthy.client import schemas

HeaderEnv = Annotated[
    list[str] | None,
    typer.Option(metavar="HEADER=VARIABLE", help="A header, and the environment variable that holds it. May repeat."),
]

agents = catalog_group("agents", "Agents and their versions.", "name", "live", "previous")


@agents.command()
def create(name: str, as_json: AsJson = False) -> None:
    """Create an agent."""
    show(client().agents.create(name), as_json)


@agents.command("show")
def show_agent(name: str, as_json: AsJson = False) -> None:
    """Show an agent."""
    show(client().agents.get(name), as_json)


@agents.command()
def versions(name: str, as_json: AsJson = False) -> None:
    """List an agent's versions."""
    show_all(client().agents.versions(name), as_json, "version", "status", "image", "created_at")


@agents.command()
def add_version(
    name: str, url: str, image: str | None = None, header_env: HeaderEnv = None, as_json: AsJson = False
) -> None:
    """Register an endpoint that speaks the agent contract. Without headers, it gets those stored for that URL."""
    headers = {"headers": _headers_from(header_env)} if header_env else {}
    show(client().agents.add_version(name, {"kind": "http", "url": url, **headers}, image=image), as_json)


@agents.command()
def set_headers(name: str, version: str, header_env: HeaderEnv = None) -> None:
    """Replace all the secret headers that are sent to a version."""
    if not header_env:
        raise ShipworthyError("Give at least one --header-env, or use `shipworthy agents remove-headers`.")
    client().agents.set_headers(name, version_number(version), _headers_from(header_env))


@agents.command()
def remove_headers(name: str, version: str) -> None:
    """Remove the secret headers that are sent to a version."""
    client().agents.set_headers(name, version_number(version), {})


def _headers_from(pairs: list[str]) -> dict[str, str]:
    named = [pair.partition("=") for pair in pairs]
    if not all(header and variable for header, _, variable in named):
        raise ShipworthyError("--header-env: write HEADER=VARIABLE, as in Authorization=AGENT_KEY.")
    return {header: secret_in(variable, "--header-env") for header, _, variable in named}


@agents.command()
def promote(name: str, version: str, as_json: AsJson = False) -> None:
    """Make a version live. Reports call it v2, so 2 and v2 are the same."""
    _show_live(name, client().agents.promote(name, version_number(version)), as_json)


@agents.command()
def rollback(
    name: str,
    to: Annotated[str | None, typer.Option(help="The version that you mean. No other one then goes live.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make the previous version live again."""
    _show_live(name, client().agents.roll_back(name, None if to is None else version_number(to)), as_json)


def version_number(version: str) -> int:
    if not (number := version.lower().removeprefix("v")).isdecimal():
        raise ShipworthyError(f"{version!r} is not a version's number; `shipworthy agents versions` lists them.")
    return int(number)


def _show_live(name: str, version: "schemas.VersionView", as_json: bool) -> None:
    show(version, as_json, lambda: say(f"{name} v{version['version']} is live."))
    readiness = client().tests.readiness(name, version["version"])
    if failing := [repr(test["name"]) for test in readiness["tests"] if test["failed"]]:
        typer.echo(f"These tests fail on it: {', '.join(failing)}.", err=True)
    if gates := readiness["unmet_gates"]:
        typer.echo(f"It did not pass the gate of these evals: {', '.join(gates)}.", err=True)


drafts = command_group("drafts", "Edit an agent's draft, and publish it.")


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
    _show_live(agent, client().drafts.publish(agent), as_json)


@agents.command()
def deployments(name: str, as_json: AsJson = False) -> None:
    """List who made which version live."""
    show_all(client().agents.deployments(name), as_json, "created_at", "action", "version", "replaced", "by")
