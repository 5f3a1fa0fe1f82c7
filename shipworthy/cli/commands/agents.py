"""`shipworthy agents`."""

from shipworthy.cli.app import AsJson, client, described
from shipworthy.cli.output import show, show_all
from shipworthy.errors import ShipworthyError

agents = described("agents", "Agents and their versions.")


@agents.command("list")
def list_agents(as_json: AsJson = False) -> None:
    """List the agents."""
    show_all(client().agents.list(), as_json, "name", "live", "previous")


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
def add_version(name: str, url: str, image: str | None = None, as_json: AsJson = False) -> None:
    """Register an endpoint that speaks the agent contract."""
    show(client().agents.add_version(name, {"kind": "http", "url": url}, image=image), as_json)


@agents.command()
def promote(name: str, version: str, as_json: AsJson = False) -> None:
    """Make a version live. Reports call it v2, so 2 and v2 are the same."""
    if not (number := version.lower().removeprefix("v")).isdecimal():
        raise ShipworthyError(f"{version!r} is not a version's number; `shipworthy agents versions` lists them.")
    show(client().agents.promote(name, int(number)), as_json)


@agents.command()
def rollback(name: str, as_json: AsJson = False) -> None:
    """Make the previous version live again."""
    show(client().agents.roll_back(name), as_json)
