"""`shipworthy schedules`."""

from typing import Annotated

import typer

from shipworthy.cli.app import AsJson, described, lasting_client
from shipworthy.cli.options import MaxCost, Set, config_of
from shipworthy.cli.output import say, show, show_all

schedules = described("schedules", "Run an eval again and again.")


@schedules.command("list")
def list_schedules(as_json: AsJson = False) -> None:
    """List the schedules."""
    show_all(
        lasting_client().schedules.list(),
        as_json,
        "name",
        "agent",
        "eval",
        "cron",
        "time_zone",
        "paused",
        "next_run",
        "last_gate.result",
        "last_verdict",
        "problem",
    )


@schedules.command()
def create(
    name: str,
    cron: Annotated[str, typer.Option(help='As in "0 6 * * MON-FRI".')],
    eval_name: Annotated[str | None, typer.Option("--eval")] = None,
    tests_of: Annotated[str | None, typer.Option(help="In place of --eval: this agent's tests.")] = None,
    time_zone: str = "UTC",
    settings: Set = None,
    repeats: int | None = None,
    max_cost: MaxCost = None,
    as_json: AsJson = False,
) -> None:
    """Run an eval, or an agent's tests, on the live version at set times."""
    options = {"override": config_of(settings), "repeats": repeats, "max_cost": max_cost}
    given = {option: value for option, value in options.items() if value is not None}
    made = lasting_client().schedules.create(
        name, cron, eval_name=eval_name, tests_of=tests_of, time_zone=time_zone, **given
    )
    show(made, as_json)


@schedules.command("show")
def show_schedule(name: str, as_json: AsJson = False) -> None:
    """Show a schedule."""
    show(lasting_client().schedules.get(name), as_json)


@schedules.command()
def pause(name: str, as_json: AsJson = False) -> None:
    """Start nothing until it is resumed."""
    show(lasting_client().schedules.pause(name), as_json)


@schedules.command()
def resume(name: str, as_json: AsJson = False) -> None:
    """Go on from its next turn."""
    show(lasting_client().schedules.resume(name), as_json)


@schedules.command("run")
def run_now(name: str, as_json: AsJson = False) -> None:
    """Start its experiment now."""
    started = lasting_client().schedules.run_now(name)
    return show(started, as_json) if as_json else say(f"Started {started['id']}.")


@schedules.command()
def delete(name: str) -> None:
    """Delete a schedule. Its experiments stay."""
    lasting_client().schedules.delete(name)
