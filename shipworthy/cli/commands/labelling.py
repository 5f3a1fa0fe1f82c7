"""Commands that turn outputs into expected answers."""

import sys
from typing import Annotated

import typer

from shipworthy.cli.app import AsJson, client, json_option, lasting_client, noun
from shipworthy.cli.options import MaxCost, Set, config_of
from shipworthy.cli.output import show, show_all


@noun("experiments").command()
def save_outputs(
    experiment: str,
    dataset: Annotated[str | None, typer.Option(help="By default the one that the items came from.")] = None,
    new: Annotated[bool, typer.Option("--new", help="Create the dataset.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace answers that are there.")] = False,
    item: Annotated[list[int] | None, typer.Option(help="Only this item. May repeat.")] = None,
    as_json: AsJson = False,
) -> None:
    """Save each item's first output as its expected answer."""
    show(
        client().labelling.save(experiment, dataset=dataset, new=new, overwrite=overwrite, items=item or None), as_json
    )


@noun("datasets").command()
def fill(
    name: str,
    agent: Annotated[str, typer.Option()],
    model: Annotated[str | None, typer.Option(help="A stronger model, in place of the agent's own.")] = None,
    settings: Set = None,
    capability: str | None = None,
    mapping: Annotated[str | None, typer.Option(help="JSON, or @file.")] = None,
    max_cost: MaxCost = None,
    as_json: AsJson = False,
) -> None:
    """Propose answers for the items that have none. Nothing is saved."""
    api = lasting_client()
    options = {"model": model, "override": config_of(settings), "capability": capability, "max_cost": max_cost}
    started = api.labelling.fill(agent, dataset=name, mapping=json_option(mapping), **options)
    ended = api.experiments.wait(started["id"])
    show_all(api.labelling.answers(ended["id"]), as_json, "item_id", "input", "expected", "problem")
    print(
        *ended["warnings"],
        f"To keep them: shipworthy experiments save-outputs {ended['id']}",
        sep="\n",
        file=sys.stderr,
    )
