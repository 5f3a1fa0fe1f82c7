"""`shipworthy sweep`, which works on an eval file, and `shipworthy sweeps`, which works on stored evals."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shipworthy.cli.app import (
    AsJson,
    Branch,
    MaxCost,
    app,
    client,
    command_group,
    config_of,
    interrupt_on_sigterm,
    lasting_client,
)
from shipworthy.cli.output import show, show_all
from shipworthy.errors import ShipworthyError

if TYPE_CHECKING:
    from shipworthy.client import schemas

Try = Annotated[
    list[str] | None,
    typer.Option("--try", metavar="KEY=VALUE", help="One value to try, as for --set. Repeat it for each value."),
]
Goal = Annotated[str | None, typer.Option(help="The score or metric to rank by. By default the eval's goal.")]
NoRace = Annotated[bool, typer.Option("--no-race", help="Run every variant to its end.")]
Wait = Annotated[bool, typer.Option("--wait", help="Return when it has ended.")]
Concurrency = Annotated[int | None, typer.Option(min=1, max=1000, help="Agent calls at once, in all.")]
Repeats = Annotated[int | None, typer.Option(min=1, max=10, help="Runs of each item.")]


def _grid(tried: list[str]) -> dict[str, Any]:
    """A key's values are named after their files if all of them are read from one."""
    grid: dict[str, list[Any]] = {}
    files: dict[str, list[str]] = {}
    for setting in tried:
        [(group, values)] = (config_of([setting]) or {}).items()
        [(key, value)] = values.items()
        grid.setdefault(f"{group}.{key}", []).append(value)
        if (text := setting.partition("=")[2]).startswith("@") and group != "models":
            files.setdefault(f"{group}.{key}", []).append(text[1:][-200:])
    labels = {name: paths for name, paths in files.items() if len(paths) == len(grid[name])}
    return {"grid": grid, "labels": labels, "variants": []} if tried else {}


def _show(found: "schemas.SweepView", as_json: bool) -> None:
    from shipworthy.reports.terminal import show_sweep

    show(found, as_json, lambda: show_sweep(found))


@app.command()
def sweep(
    file: Annotated[Path, typer.Argument(help="The eval file.")] = Path("shipworthy.yaml"),
    eval_name: Annotated[str | None, typer.Option("--eval", help="Needed if that leaves a choice.")] = None,
    tried: Try = None,
    goal: Goal = None,
    no_race: NoRace = False,
    max_cost: MaxCost = None,
    concurrency: Concurrency = None,
    repeats: Repeats = None,
    branch: Branch = None,
    as_json: AsJson = False,
) -> None:
    """Race the variants of an eval's `sweep`, or those of --try, and rank them. Exits 3 if none is found best."""
    from shipworthy.client.transport import given
    from shipworthy.evalfile.loader import load
    from shipworthy.evalfile.request import sweep_of
    from shipworthy.runner.session import opened

    interrupt_on_sigterm()
    loaded = load(file)
    evals = [
        at for at, part in enumerate(loaded.spec.evals) if eval_name in (None, part.name) and (tried or part.sweep)
    ]
    if len(evals) != 1:
        names = ", ".join(part.name for part in loaded.spec.evals)
        advice = "Give --try, or add a `sweep` to an eval." if not (evals or tried) else f"Give --eval one of {names}."
        raise ShipworthyError(f"There must be exactly one eval to sweep. {advice}")
    options = given(
        goal=goal, max_cost=max_cost, concurrency=concurrency, repeats=repeats, race=False if no_race else None
    )
    request = sweep_of(loaded, evals[0]) | _grid(tried or []) | options
    with opened(loaded, branch=loaded.branch(branch)) as session:
        found = session.run_sweep(evals[0], request)
        _show(found, as_json)
        if session.pages:
            print(f"{session.pages}/sweeps/{found['id']}", file=sys.stderr)
    raise typer.Exit(0 if found["best"] else 3)


sweeps = command_group("sweeps", "Try many overrides of a stored eval, and rank them.")


@sweeps.command("list")
def list_sweeps(
    eval_name: Annotated[str | None, typer.Option("--eval", help="Only this eval's.")] = None, as_json: AsJson = False
) -> None:
    """List the sweeps."""
    show_all(client().sweeps.list(eval_name), as_json, "id", "eval", "status", "message", "created_at")


@sweeps.command()
def start(
    eval_name: Annotated[str, typer.Argument(metavar="EVAL")],
    tried: Try = None,
    goal: Goal = None,
    no_race: NoRace = False,
    version: Annotated[int | None, typer.Option(help="By default the live one.")] = None,
    max_cost: MaxCost = None,
    concurrency: Concurrency = None,
    repeats: Repeats = None,
    estimate: Annotated[bool, typer.Option("--estimate", help="Only say what it would cost at most.")] = False,
    wait: Wait = False,
    as_json: AsJson = False,
) -> None:
    """Start a sweep on a stored eval."""
    options = {"goal": goal, "race": not no_race, "version": version, "max_cost": max_cost, "repeats": repeats}
    options |= {"concurrency": concurrency, **_grid(tried or [])}
    if estimate:
        return show(client().sweeps.estimate(eval_name, **options), as_json)
    return show_one(lasting_client().sweeps.start(eval_name, **options)["id"], wait, as_json)


@sweeps.command("show")
def show_one(sweep: str, wait: Wait = False, as_json: AsJson = False) -> None:
    """Show a sweep's ranking."""
    _show(client().sweeps.wait(sweep) if wait else client().sweeps.get(sweep), as_json)


@sweeps.command()
def cancel(sweep: str, as_json: AsJson = False) -> None:
    """Stop all of its experiments, keeping their finished runs."""
    _show(client().sweeps.cancel(sweep), as_json)


@sweeps.command()
def candidate(sweep: str, as_json: AsJson = False) -> None:
    """Make a version with the override of the best variant."""
    show(client().sweeps.make_candidate(sweep), as_json)
