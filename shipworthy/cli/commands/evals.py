"""`shipworthy evals`."""

from typing import Annotated

import typer

from shipworthy.cli.app import AsJson, client, described, json_option
from shipworthy.cli.output import show, show_all

evals = described("evals", "What is tested, on which cases, by which checks.")


@evals.command("list")
def list_evals(as_json: AsJson = False) -> None:
    """List the evals."""
    show_all(client().evals.list(), as_json, "name", "agent", "capability", "dataset", "repeats")


@evals.command()
def create(
    name: str,
    agent: Annotated[str, typer.Option()],
    dataset: Annotated[str, typer.Option()],
    evaluator: Annotated[list[str], typer.Option(help="Give it once for each.")],
    capability: str | None = None,
    mapping: Annotated[str | None, typer.Option(help="JSON, or @file.")] = None,
    repeats: int = 1,
    require: Annotated[str | None, typer.Option(help="What an experiment must meet: JSON, or @file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Create an eval."""
    settings = {"capability": capability, "mapping": json_option(mapping), "repeats": repeats}
    show(client().evals.create(name, agent, dataset, evaluator, **settings, require=json_option(require)), as_json)


@evals.command("require")
def set_requirement(
    name: str, require: Annotated[str, typer.Argument(help="JSON or @file; null for no gate.")], as_json: AsJson = False
) -> None:
    """Set what an eval's experiments must meet."""
    show(client().evals.change(name, require=json_option(require)), as_json)


@evals.command("show")
def show_eval(name: str, as_json: AsJson = False) -> None:
    """Show an eval."""
    show(client().evals.get(name), as_json)


@evals.command()
def fit(name: str, version: int | None = None, as_json: AsJson = False) -> None:
    """List the items that do not fit the agent's input schema."""
    show(client().evals.fit(name, version), as_json)
