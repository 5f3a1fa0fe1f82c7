"""The commands of `shipworthy experiments` that group its failures, and run them again."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from shipworthy.cli.app import (
    AsJson,
    MaxCost,
    Metadata,
    Search,
    Set,
    Yes,
    agrees_to_pay,
    client,
    config_of,
    lasting_client,
)
from shipworthy.cli.experiments import Group, Wait, experiments, show_one
from shipworthy.cli.output import say, show

if TYPE_CHECKING:
    from shipworthy.client import Client, schemas


@experiments.command()
def failures(experiment: str, as_json: AsJson = False) -> None:
    """Show an experiment's failures, grouped by cause. No model is called."""
    from shipworthy.reports.failures import show_groups

    found = client().failures.groups(experiment)
    show(found, as_json, lambda: show_groups(found, most=None) if found["runs"] else say("No run fell short."))


@experiments.command()
def themes(
    experiment: str,
    model: Annotated[str | None, typer.Option(help="A registered model. By default the only one.")] = None,
    max_cost: MaxCost = None,
    yes: Yes = False,
    latest: Annotated[bool, typer.Option("--latest", help="Only show the themes that were last found.")] = False,
    as_json: AsJson = False,
) -> None:
    """Have a model sort an experiment's failures into named themes. It says the price first; Ctrl-C cancels."""
    from shipworthy.reports.failures import show_themes

    api = client()
    if not (latest or agrees_to_pay(api.failures.estimate_themes(experiment, model=model)["message"], yes)):
        return
    found = api.failures.themes(experiment) if latest else _follow(api, experiment, model, max_cost)
    show(found, as_json, lambda: show_themes(found))
    raise typer.Exit(0 if found["status"] == "completed" else 3)


def _follow(api: "Client", experiment: str, model: str | None, max_cost: float | None) -> "schemas.Themes":
    found, told = api.failures.find_themes(experiment, model=model, max_cost=max_cost), 0
    try:
        while found["status"] == "running":
            if found["finished"] > told:
                print(f"Read {(told := found['finished'])} of {found['runs']}.", file=sys.stderr)
            found = api.failures.themes(experiment, wait=1)
    except KeyboardInterrupt:
        return api.failures.cancel_themes(experiment)
    return found


@experiments.command()
def again(
    experiment: str,
    group: Group = None,
    search: Search = None,
    metadata: Metadata = None,
    version: Annotated[int | None, typer.Option(help="By default the one that it ran.")] = None,
    settings: Set = None,
    max_cost: MaxCost = None,
    wait: Wait = False,
    as_json: AsJson = False,
) -> None:
    """Run some of an experiment's items again: by default, those that fell short. The result is never a baseline."""
    options = {"version": version, "override": config_of(settings), "max_cost": max_cost}
    only = {"group": group or (None if search or metadata else "all"), "q": search, "metadata": metadata}
    show_one(lasting_client().experiments.again(experiment, only, **options)["id"], wait, as_json)
