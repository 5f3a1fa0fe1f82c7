"""`shipworthy evaluators`."""

from typing import Annotated

import typer

from shipworthy.cli.app import AsJson, client, described, json_option
from shipworthy.cli.options import IfMatch
from shipworthy.cli.output import show, show_all

evaluators = described("evaluators", "The checks that score runs.")
Config = Annotated[str, typer.Option(help="JSON, or @file.")]


@evaluators.command("list")
def list_evaluators(as_json: AsJson = False) -> None:
    """List the evaluators."""
    show_all(client().evaluators.list(), as_json, "name", "kind", "version")


@evaluators.command()
def create(name: str, kind: str, config: Config, as_json: AsJson = False) -> None:
    """Create an evaluator: an assertion, a reference, an ai_judge or code."""
    show(client().evaluators.create(name, kind, json_option(config)), as_json)


@evaluators.command("show")
def show_evaluator(name: str, as_json: AsJson = False) -> None:
    """Show an evaluator."""
    show(client().evaluators.get(name), as_json)


@evaluators.command()
def change(name: str, config: Config, if_match: IfMatch = None, as_json: AsJson = False) -> None:
    """Replace an evaluator's config, which raises its version."""
    show(client().evaluators.change(name, json_option(config), etag=if_match), as_json)
