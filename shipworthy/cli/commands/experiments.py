"""`shipworthy experiments`."""

from typing import Annotated

import typer

from shipworthy.cli.app import AsJson, client, described, lasting_client
from shipworthy.cli.options import MaxCost, Set, StopEarly, config_of
from shipworthy.cli.output import say, show, show_all

experiments = described("experiments", "Start, read and cancel experiments.")
Wait = Annotated[bool, typer.Option("--wait", help="Return when it has ended.")]


@experiments.command("list")
def list_experiments(
    eval_name: Annotated[str | None, typer.Option("--eval", help="Only this eval's.")] = None,
    branch: Annotated[str | None, typer.Option(help="This branch's, and not the main one's.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the experiments."""
    show_all(
        client().experiments.list(eval_name, branch=branch),
        as_json,
        "id",
        "eval",
        "agent",
        "version",
        "status",
        "gate.result",
        "verdict",
        "created_at",
    )


@experiments.command()
def start(
    eval_name: Annotated[str, typer.Argument(metavar="EVAL")],
    version: Annotated[int | None, typer.Option(help="By default the live one.")] = None,
    repeats: int | None = None,
    concurrency: int | None = None,
    settings: Set = None,
    stop_early: StopEarly = False,
    max_cost: MaxCost = None,
    wait: Wait = False,
    as_json: AsJson = False,
) -> None:
    """Start an experiment on a stored eval."""
    started = lasting_client().experiments.start(
        eval_name,
        version=version,
        repeats=repeats,
        concurrency=concurrency,
        override=config_of(settings),
        stop_early=stop_early,
        max_cost=max_cost,
    )
    show_one(started["id"], wait, as_json)


@experiments.command("show")
def show_one(experiment: str, wait: Wait = False, as_json: AsJson = False) -> None:
    """Show an experiment's summary."""
    from shipworthy.running.display import show_experiment

    found = client().experiments.wait(experiment) if wait else client().experiments.get(experiment)
    if as_json:
        show(found, as_json)
    else:
        show_experiment(found)


@experiments.command()
def runs(
    experiment: str,
    outcome: str | None = None,
    score: Annotated[str | None, typer.Option(help="Only runs that failed this score.")] = None,
    change: Annotated[str | None, typer.Option(help="fixed, broken or same, since the baseline.")] = None,
    flaky: Annotated[bool, typer.Option("--flaky", help="Only the flaky items' runs.")] = False,
    as_json: AsJson = False,
) -> None:
    """List an experiment's finished runs."""
    found = client().experiments.runs(experiment, outcome=outcome, score=score, change=change, flaky=flaky)
    show_all(found, as_json, "item_id", "repeat", "outcome", "input", "output")


@experiments.command()
def accept(experiment: str, as_json: AsJson = False) -> None:
    """Let an experiment be a baseline although it is, or may be, worse than its own."""
    accepted = client().experiments.accept(experiment)
    return show(accepted, as_json) if as_json else say(f"{experiment} can now be a baseline.")


@experiments.command()
def cancel(experiment: str, as_json: AsJson = False) -> None:
    """Stop an experiment, keeping its finished runs."""
    client().experiments.cancel(experiment)
    show_one(experiment, as_json=as_json)
