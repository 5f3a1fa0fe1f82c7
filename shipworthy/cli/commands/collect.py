"""`shipworthy collect`, and `shipworthy runs add`."""

from typing import Annotated, Any

import typer

from shipworthy.cli.app import AsJson, client, described, json_or_text, noun
from shipworthy.cli.options import IfMatch
from shipworthy.cli.output import show, show_all

collect = described("collect", "Collect production runs into a dataset.")

Edit = Annotated[str | None, typer.Option(help="In place of the run's: JSON, plain text, or @file.")]


def _edits(**given: str | None) -> dict[str, Any]:
    return {name: json_or_text(text) for name, text in given.items() if text is not None}


@noun("runs").command()
def add(run: str, dataset: str, input: Edit = None, expected: Edit = None, as_json: AsJson = False) -> None:  # noqa: A002
    """Add a completed run to a dataset's draft."""
    show(client().collecting.add_run(dataset, run, **_edits(input=input, expected=expected)), as_json)


@collect.command("set")
def set_rule(
    dataset: str,
    agent: Annotated[str, typer.Option()],
    capability: str = "answer",
    when: Annotated[str, typer.Option(help="decided: a person decided a hold; edited: they edited it.")] = "decided",
    to: Annotated[str, typer.Option(help="candidates or draft.")] = "candidates",
    if_match: IfMatch = None,
    as_json: AsJson = False,
) -> None:
    """Set a dataset's collect rule."""
    show(client().collecting.set_rule(dataset, agent, capability=capability, when=when, to=to, etag=if_match), as_json)


@collect.command("show")
def show_rule(dataset: str, as_json: AsJson = False) -> None:
    """Show a dataset's collect rule."""
    show(client().collecting.rule(dataset), as_json)


@collect.command()
def stop(dataset: str) -> None:
    """Remove a dataset's collect rule."""
    client().collecting.remove_rule(dataset)


@collect.command()
def candidates(dataset: str, as_json: AsJson = False) -> None:
    """List the collected runs that wait to be accepted."""
    show_all(client().collecting.candidates(dataset), as_json, "id", "input", "expected", "problems")


@collect.command()
def accept(dataset: str, candidate: int, input: Edit = None, expected: Edit = None, as_json: AsJson = False) -> None:  # noqa: A002
    """Add a candidate to the draft."""
    show(client().collecting.accept(dataset, candidate, **_edits(input=input, expected=expected)), as_json)


@collect.command()
def reject(dataset: str, candidate: int) -> None:
    """Drop a candidate for good."""
    client().collecting.reject(dataset, candidate)
