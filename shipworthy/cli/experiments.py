"""`shipworthy experiments` and `shipworthy schedules`."""

import os
import sys
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from shipworthy.cli.app import (
    Against,
    AsJson,
    Label,
    MaxCost,
    Metadata,
    Search,
    Set,
    StopEarly,
    client,
    command_group,
    config_of,
    label_of,
    lasting_client,
)
from shipworthy.cli.labelling import say_corrected
from shipworthy.cli.output import say, show, show_all
from shipworthy.home import local_server

Wait = Annotated[bool, typer.Option("--wait", help="Return when it has ended, with its gate's exit code.")]
Group = Annotated[str | None, typer.Option(help="A group of its failures or a theme, by its id; or all.")]

experiments = command_group("experiments", "Start, read and cancel experiments.")


@experiments.command("list")
def list_experiments(
    eval_name: Annotated[str | None, typer.Option("--eval", help="Only this eval's.")] = None,
    branch: Annotated[str | None, typer.Option(help="This branch's, and not the main one's.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the experiments."""
    found = client().experiments.list(eval_name, branch=branch)
    show_all(found, as_json, "id", "eval", "agent", "variant", "status", "gate.result", "verdict", "created_at")


@experiments.command()
def start(
    eval_name: Annotated[str, typer.Argument(metavar="EVAL")],
    version: Annotated[int | None, typer.Option(help="By default the live one.")] = None,
    repeats: int | None = None,
    concurrency: int | None = None,
    settings: Set = None,
    label: Label = None,
    against: Against = None,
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
        label=label_of(settings, label),
        against=against,
        stop_early=stop_early,
        max_cost=max_cost,
    )
    show_one(started["id"], wait, as_json)


@experiments.command("show")
def show_one(experiment: str, wait: Wait = False, as_json: AsJson = False) -> None:
    """Show an experiment's summary. With --wait, exits 1 if its gate failed and 3 if that is inconclusive."""
    from shipworthy.reports.results import EXIT_CODES
    from shipworthy.reports.terminal import show_experiment

    found = client().experiments.wait(experiment) if wait else client().experiments.get(experiment)
    show(found, as_json, lambda: show_experiment(found, client().experiments.report(experiment)))
    if not as_json:
        say_corrected(client().label_queues.corrected(experiment))
    if wait and found["gate"]:
        raise typer.Exit(EXIT_CODES[found["gate"]["result"]])


@experiments.command()
def runs(
    experiment: str,
    search: Search = None,
    metadata: Metadata = None,
    group: Group = None,
    outcome: str | None = None,
    score: Annotated[str | None, typer.Option(help="The score to go by. Alone: only runs that failed it.")] = None,
    sort: Annotated[str | None, typer.Option(help="value or change of --score; -value for highest first.")] = None,
    label: Annotated[str | None, typer.Option(help="Only runs that got this label for --score.")] = None,
    expected: Annotated[str | None, typer.Option(help="With a classification --score: only this class.")] = None,
    change: Annotated[str | None, typer.Option(help="fixed, broken or same, since the baseline.")] = None,
    flaky: Annotated[bool, typer.Option("--flaky", help="Only the flaky items' runs.")] = False,
    as_json: AsJson = False,
) -> None:
    """List or search an experiment's finished runs."""
    from shipworthy.reports.results import item_name

    by_score = {"score": score, "sort": sort, "label": label, "expected": expected}
    by_content = {"q": search, "metadata": metadata, "group": group}
    found = client().experiments.runs(experiment, outcome=outcome, change=change, flaky=flaky, **by_score, **by_content)
    if as_json:
        return show_all(found, as_json)
    named = ({**run, "item": item_name(run), "score": run["scores"].get(score or "")} for run in found)
    return show_all(named, False, "id", "item", "repeat", "score.value" if sort else "outcome", "input", "output")


@experiments.command()
def accept(experiment: str, as_json: AsJson = False) -> None:
    """Let an experiment be a baseline although it is, or may be, worse than its own."""
    accepted = client().experiments.accept(experiment)
    show(accepted, as_json, lambda: say(f"{experiment} can now be a baseline."))


@experiments.command()
def cancel(experiment: str, as_json: AsJson = False) -> None:
    """Stop an experiment, keeping its finished runs."""
    client().experiments.cancel(experiment)
    show_one(experiment, as_json=as_json)


@experiments.command()
def compare(
    experiment: str,
    other: Annotated[str | None, typer.Option("--with", help="By default the baseline.")] = None,
    as_json: AsJson = False,
) -> None:
    """Say whether an experiment is better or worse than another."""
    from shipworthy.reports import failures, terminal

    api = client()
    comparison = api.comparisons.get(experiment, other)
    if as_json:
        return show(comparison, as_json)
    baseline = comparison["baseline"]
    terminal.show_verdict(api.experiments.report(experiment, None if baseline["saved"] else baseline["id"]), comparison)
    return failures.show_broken(
        api.comparisons.items(experiment, baseline["id"], change="broken"), comparison["broken"]
    )


@experiments.command()
def rescore(
    experiment: str,
    like: Annotated[str | None, typer.Option(help="Score as this experiment did, not as the eval now does.")] = None,
    against: Against = None,
    max_cost: MaxCost = None,
    as_json: AsJson = False,
) -> None:
    """Score stored outputs with the evaluators that changed. The agent is not called."""
    show_one(
        client().experiments.rescore(experiment, like=like, against=against, max_cost=max_cost)["id"], True, as_json
    )


@experiments.command()
def retry(experiment: str, max_cost: MaxCost = None, as_json: AsJson = False) -> None:
    """Redo the runs that never started, or that Shipworthy or the judge spoiled."""
    show_one(client().experiments.retry(experiment, max_cost=max_cost)["id"], True, as_json)


@experiments.command()
def candidate(experiment: str, as_json: AsJson = False) -> None:
    """Make a version with the same image and the experiment's override."""
    show(client().experiments.make_candidate(experiment), as_json)


@experiments.command()
def slices(experiment: str, by: Annotated[str, typer.Option(help="A metadata key.")], as_json: AsJson = False) -> None:
    """Show the pass rate and the means for each value of a metadata key."""
    from shipworthy.reports.terminal import show_slices

    found = client().comparisons.slices(experiment, by)
    show(found, as_json, lambda: show_slices(found))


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


@experiments.command()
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


schedules = command_group("schedules", "Run an eval again and again.")


@schedules.command("list")
def list_schedules(as_json: AsJson = False) -> None:
    """List the schedules."""
    settings = ("name", "agent", "eval", "cron", "time_zone", "paused", "next_run")
    show_all(lasting_client().schedules.list(), as_json, *settings, "last_gate.result", "last_verdict", "problem")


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
    from shipworthy.client.transport import given

    options = given(override=config_of(settings), repeats=repeats, max_cost=max_cost)
    made = lasting_client().schedules.create(
        name, cron, eval_name=eval_name, tests_of=tests_of, time_zone=time_zone, **options
    )
    if not os.environ.get("SHIPWORTHY_URL") and "linger" in local_server():
        print("This server stops when it is idle. Keep `shipworthy serve` running for the schedule.", file=sys.stderr)
    show(made, as_json)


@schedules.command("show")
def show_schedule(name: str, as_json: AsJson = False) -> None:
    """Show a schedule."""
    show(lasting_client().schedules.get(name), as_json)


@schedules.command("change")
def change_schedule(
    name: str,
    cron: Annotated[str | None, typer.Option(help='As in "0 6 * * MON-FRI".')] = None,
    time_zone: str | None = None,
    settings: Set = None,
    repeats: int | None = None,
    max_cost: MaxCost = None,
    clear: Annotated[bool, typer.Option("--clear", help="Drop its earlier --set, --repeats and --max-cost.")] = False,
    as_json: AsJson = False,
) -> None:
    """Change when a schedule runs, or with what. What is not given stays."""
    from shipworthy.client.transport import given

    server = lasting_client().schedules
    stored = server.get(name)
    changes = given(cron=cron, time_zone=time_zone)
    options = given(override=config_of(settings), repeats=repeats, max_cost=max_cost)
    if options or clear:
        changes["options"] = options if clear else stored["options"] | options
    show(server.change(name, etag=stored["etag"], **changes), as_json)


@schedules.command("runs")
def list_scheduled_runs(name: str, limit: Annotated[int, typer.Option(min=1)] = 50, as_json: AsJson = False) -> None:
    """List the experiments that it started, newest first."""
    found = islice(lasting_client().schedules.experiments(name), limit)
    show_all(found, as_json, "id", "created_at", "version", "status", "gate.result", "verdict")


@schedules.command()
def pause(name: str, as_json: AsJson = False) -> None:
    """Start nothing until it is resumed."""
    show(lasting_client().schedules.pause(name), as_json)


@schedules.command()
def resume(name: str, as_json: AsJson = False) -> None:
    """Start experiments again, from its next scheduled time."""
    show(lasting_client().schedules.resume(name), as_json)


@schedules.command("run")
def run_now(name: str, as_json: AsJson = False) -> None:
    """Start its experiment now."""
    started = lasting_client().schedules.run_now(name)
    show(started, as_json, lambda: say(f"Started {started['id']}."))


@schedules.command()
def delete(name: str) -> None:
    """Delete a schedule. Its experiments stay."""
    lasting_client().schedules.delete(name)
