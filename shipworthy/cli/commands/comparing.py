"""The verbs of `shipworthy experiments` and `shipworthy evals` that compare, and that build on a result."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shipworthy.cli.app import AsJson, client, noun
from shipworthy.cli.options import MaxCost, Set, config_of
from shipworthy.cli.output import say, show

if TYPE_CHECKING:
    from shipworthy.client.experiments import Experiment

experiments, evals = noun("experiments"), noun("evals")


def _finish(started: "Experiment", as_json: bool) -> None:
    from shipworthy.running.display import show_experiment

    ended = client().experiments.wait(started["id"])
    if as_json:
        show(ended, as_json)
    else:
        show_experiment(ended)


@experiments.command()
def compare(
    experiment: str,
    other: Annotated[str | None, typer.Option("--with", help="By default the baseline.")] = None,
    as_json: AsJson = False,
) -> None:
    """Say whether an experiment is better or worse than another."""
    from shipworthy.running import verdicts

    comparison = client().comparisons.get(experiment, other)
    if as_json:
        return show(comparison, as_json)
    verdicts.show_verdict(comparison)
    broken = client().comparisons.items(experiment, comparison["baseline"]["id"], change="broken")
    return verdicts.show_broken(broken, comparison["broken"])


@experiments.command()
def rescore(
    experiment: str,
    like: Annotated[str | None, typer.Option(help="Score as this experiment did, not as the eval now does.")] = None,
    max_cost: MaxCost = None,
    as_json: AsJson = False,
) -> None:
    """Score stored outputs with the evaluators that changed. The agent is not called."""
    _finish(client().experiments.rescore(experiment, like=like, max_cost=max_cost), as_json)


@experiments.command()
def retry(experiment: str, max_cost: MaxCost = None, as_json: AsJson = False) -> None:
    """Redo the runs that never started, or that Shipworthy or the judge spoiled."""
    _finish(client().experiments.retry(experiment, max_cost=max_cost), as_json)


@experiments.command()
def candidate(experiment: str, as_json: AsJson = False) -> None:
    """Make a version with the same image and the experiment's override."""
    show(client().experiments.make_candidate(experiment), as_json)


@experiments.command()
def slices(experiment: str, by: Annotated[str, typer.Option(help="A metadata key.")], as_json: AsJson = False) -> None:
    """Show the pass rate for each value of a metadata key."""
    from shipworthy.running.verdicts import show_slices

    found = client().comparisons.slices(experiment, by)
    return show(found, as_json) if as_json else show_slices(found)


@experiments.command("export")
def export_results(
    experiment: str, file: Annotated[Path | None, typer.Argument(help="By default, standard output.")] = None
) -> None:
    """Write the runs as CSV."""
    if file is None:
        return client().experiments.export(experiment, sys.stdout.buffer)
    client().experiments.get(experiment)  # A mistyped id must not empty the file.
    with file.open("wb") as output:
        return client().experiments.export(experiment, output)


@evals.command()
def matrix(name: str, as_json: AsJson = False) -> None:
    """Show the newest six experiments, score by score."""
    from shipworthy.running.verdicts import show_matrix

    found = client().comparisons.matrix(name)
    return show(found, as_json) if as_json else show_matrix(found)


@evals.command()
def estimate(
    name: str, version: int | None = None, settings: Set = None, repeats: int | None = None, as_json: AsJson = False
) -> None:
    """Say what an experiment would cost."""
    override = config_of(settings)
    found = client().experiments.estimate(name, version=version, override=override, repeats=repeats)
    return show(found, as_json) if as_json else say(found["message"])
