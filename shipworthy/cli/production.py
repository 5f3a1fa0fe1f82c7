"""`shipworthy runs`, `shipworthy metrics`, `shipworthy memory` and `shipworthy holds`."""

import json
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shipworthy.cli.app import (
    AsJson,
    Edit,
    Metadata,
    Search,
    app,
    client,
    command_group,
    edits_of,
    json_or_text,
    lasting_client,
)
from shipworthy.cli.output import say, say_all, show, show_all, table
from shipworthy.errors import ShipworthyError

if TYPE_CHECKING:
    from shipworthy.client import schemas

Wait = Annotated[float, typer.Option(help="Seconds to wait for it to end or to ask a person.")]
Time = Annotated[str | None, typer.Option(help="A date or a time, in UTC unless it has an offset.")]
Note = Annotated[str | None, typer.Option(help="Kept with the decision, and passed to the agent.")]

runs = command_group("runs", "Production runs.")
memory = command_group("memory", "What agents remember in production.")


@runs.command()
def invoke(
    agent: str,
    given: Annotated[str, typer.Argument(metavar="INPUT", help="JSON, plain text, or @file.")],
    capability: str | None = None,
    session: str | None = None,
    wait: Wait = 300,
    as_json: AsJson = False,
) -> None:
    """Run an agent's live version, with its real tools. Exits with 1 if the run failed."""
    run = lasting_client().runs.invoke(agent, json_or_text(given), wait=wait, capability=capability, session=session)
    show(run, as_json)
    raise typer.Exit(int(run["status"] in ("failed", "cancelled")))


@runs.command("list")
def list_runs(
    search: Search = None,
    agent: str | None = None,
    status: str | None = None,
    session: str | None = None,
    user: Annotated[str | None, typer.Option(help="Your id for the end user.")] = None,
    metadata: Metadata = None,
    error: Annotated[str | None, typer.Option(help="Only failed runs whose error has these words.")] = None,
    version: int | None = None,
    monitor: Annotated[str | None, typer.Option(help="Only runs that this monitor of the agent sampled.")] = None,
    monitor_score: Annotated[str | None, typer.Option(help="Only those to which it gave this score.")] = None,
    monitor_result: Annotated[str | None, typer.Option(help="passed, failed, broken, skipped or error.")] = None,
    feedback: Annotated[str | None, typer.Option(help="Only with bad, good or any feedback.")] = None,
    since: Time = None,
    until: Time = None,
    limit: Annotated[int, typer.Option(min=1)] = 50,
    as_json: AsJson = False,
) -> None:
    """List or search the runs. The last to start comes first."""
    exact: dict[str, Any] = {"agent": agent, "status": status, "session": session, "user": user, "metadata": metadata}
    exact |= {"version": version, "monitor": monitor, "monitor_score": monitor_score, "monitor_result": monitor_result}
    exact |= {"feedback": feedback}
    found = islice(lasting_client().runs.list(q=search, error=error, since=since, until=until, **exact), limit)
    columns = ("id", "agent", "status", "started", "took", "cost", "question")
    show_all(found if as_json else map(_rounded, found), as_json, *columns)


def _rounded(run: "schemas.ProductionRunView") -> dict[str, Any]:
    took = None if run["duration"] is None else f"{run['duration']:.2f} s"
    cost = None if run["cost"] is None else f"${run['cost']:.4f}"
    return {**run, "started": run["started_at"][:19].replace("T", " "), "took": took, "cost": cost}


@runs.command("show")
def show_run(run: str, wait: Wait = 0, as_json: AsJson = False) -> None:
    """Show one run: a production run or an experiment's."""
    found = client().runs.get(run, wait)
    show(found, as_json, lambda: _show_run(dict(found)))


def _show_run(run: dict[str, Any]) -> None:
    """What takes many lines comes last."""
    from shipworthy.reports.conversations import conversation

    traceback = (run["error"] or {}).pop("traceback", None)
    said = list(conversation(run)) if run.get("transcript") else []
    show(run | {"transcript": None}, False)
    if said:
        say("\n    ".join(["conversation:", *(" ".join(line.split()) for line in said)]))
    if traceback:
        say(traceback.rstrip())


@runs.command()
def state(run: str, as_json: AsJson = False) -> None:
    """Show what a run changed in its world. With --json, also the whole end state."""
    found: Any = lasting_client().runs.get(run)
    if found.get("state") is None:
        raise ShipworthyError(f"{run} has no end state: it had no world, or it has not ended, or its world was lost.")
    if as_json:
        return show({name: found[name] for name in ("state", "state_changes")}, as_json)
    sides = ("before", "after")
    rows = [
        [change["path"], *(json.dumps(change[side], ensure_ascii=False) if side in change else "" for side in sides)]
        for change in found["state_changes"]
    ]
    return table(["path", *sides], rows) if rows else say("Nothing changed.")


@runs.command()
def scores(run: str, as_json: AsJson = False) -> None:
    """List a run's scores, labels and feedback, with who gave each."""
    show_all(client().runs.scores(run), as_json, "id", "source", "by", "name", "passed", "value", "label", "reason")


@runs.command()
def label(
    run: str,
    name: str,
    passed: Annotated[bool | None, typer.Option("--pass/--fail", show_default=False)] = None,
    value: float | None = None,
    comment: str | None = None,
    as_json: AsJson = False,
) -> None:
    """Give a run a label of your own."""
    show(client().runs.label(run, name, passed=passed, value=value, reason=comment), as_json)


@runs.command()
def unscore(run: str, score_id: int) -> None:
    """Remove a label or a piece of feedback."""
    client().runs.remove_score(run, score_id)


@runs.command()
def trace(
    run: str,
    step: Annotated[int | None, typer.Option(min=1, help="Show the step with this number in full.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a run's trace: each step with its time, tokens and cost."""
    from shipworthy.reports import traces

    resource = client().runs
    found = resource.trace(run)
    if step is None:
        return show(found, as_json, lambda: say_all(traces.outline(found)))
    if step > len(found["steps"]):
        raise ShipworthyError(f"There is no step {step}; the trace has {len(found['steps'])}.")
    span = resource.span(run, found["steps"][step - 1]["id"])
    return show(span, as_json, lambda: say_all(traces.details(span)))


@runs.command()
def compare(
    run: str,
    other: Annotated[str | None, typer.Option("--with", help="A run or an experiment; else the baseline.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a run's trace beside the baseline's, and where the two first differ."""
    from shipworthy.reports import traces

    found = client().runs.compare_traces(run, other)
    show(found, as_json, lambda: say_all(traces.side_by_side(found)))


@runs.command()
def cancel(run: str, as_json: AsJson = False) -> None:
    """End a run that is going on or waits for a person."""
    show(lasting_client().runs.cancel(run), as_json)


@app.command()
def metrics(since: Time = None, until: Time = None, agent: str | None = None, as_json: AsJson = False) -> None:
    """Runs, errors, latency, tokens and cost in production; by default, of the last 24 hours."""
    found = lasting_client().runs.metrics(since=since, until=until, agent=agent)
    if as_json:
        return show(found, as_json)
    say(f"From {found['since']} to {found['until']}")
    columns = ("runs", "errors", "p50", "p95", "tokens in", "tokens out", "cost")
    table(
        ("agent", *columns), [*(_row(each["name"], each) for each in found["by_agent"]), _row("(all)", found["total"])]
    )
    return table(("model", *columns), [_row(each["name"], each) for each in found["by_model"]])


def _row(name: str | None, measures: "schemas.Measures") -> list[Any]:
    timed = measures["latency"]
    latency = [f"{timed['p50']:.2f} s", f"{timed['p95']:.2f} s"] if timed else ["", ""]
    cost = "unknown" if measures["cost"] is None else f"${measures['cost']:.4f}"
    if measures["cost"] is not None and measures["unpriced"]:
        cost += f" + {measures['unpriced']} unpriced"
    tokens = [measures["input_tokens"], measures["output_tokens"]]
    return [name, measures["runs"], measures["errors"], *latency, *tokens, cost]


@memory.command("list")
def list_memory(agent: str, as_json: AsJson = False) -> None:
    """List an agent's memory, with passwords and keys hidden."""
    show_all(lasting_client().memory.list(agent), as_json, "key", "value", "updated_at")


@memory.command()
def erase(agent: str, key: str) -> None:
    """Make an agent forget one key."""
    lasting_client().memory.erase(agent, key)


@runs.command()
def add(run: str, dataset: str, input: Edit = None, expected: Edit = None, as_json: AsJson = False) -> None:  # noqa: A002
    """Add a run that has ended to a dataset's draft."""
    show(client().collecting.add_run(dataset, run, **edits_of(input=input, expected=expected)), as_json)


holds = command_group("holds", "The Review queue: runs and live tests that wait for a person.")


@holds.command("list")
def list_holds(
    agent: str | None = None,
    run: str | None = None,
    status: Annotated[str, typer.Option(help="pending, decided, cancelled or all.")] = "pending",
    as_json: AsJson = False,
) -> None:
    """List the queue, oldest first."""
    found = lasting_client().holds.list(agent=agent, run=run, status=status)
    show_all(found, as_json, "id", "agent", "test", "status", "question", "item")


@holds.command("show")
def show_hold(hold: int, as_json: AsJson = False) -> None:
    """Show one hold."""
    show(lasting_client().holds.get(hold), as_json)


@holds.command()
def approve(hold: int, note: Note = None, as_json: AsJson = False) -> None:
    """Let the run go on as it proposed."""
    show(lasting_client().holds.approve(hold, note), as_json)


@holds.command()
def reject(hold: int, note: Note = None, as_json: AsJson = False) -> None:
    """Tell the run that it may not."""
    show(lasting_client().holds.reject(hold, note), as_json)


@holds.command()
def edit(
    hold: int,
    item: Annotated[str, typer.Argument(help="The whole item as it should be: JSON, plain text, or @file.")],
    note: Note = None,
    as_json: AsJson = False,
) -> None:
    """Let the run go on with a corrected item."""
    show(lasting_client().holds.edit(hold, json_or_text(item), note), as_json)
