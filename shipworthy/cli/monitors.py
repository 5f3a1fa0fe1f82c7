"""`shipworthy monitors` and `shipworthy backfills`."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shipworthy.cli.app import AsJson, MaxCost, Metadata, Search, command_group, interrupt_on_sigterm, lasting_client
from shipworthy.cli.output import say, show, show_all, table
from shipworthy.cli.production import Time
from shipworthy.errors import ShipworthyError

if TYPE_CHECKING:
    from shipworthy.client import schemas

Evaluators = Annotated[list[str] | None, typer.Option("--evaluator", help="A stored evaluator. May repeat.")]
Sample = Annotated[float | None, typer.Option(min=0, max=1, help="The share of runs to score, from 0 to 1.")]
DailyLimit = Annotated[float | None, typer.Option(min=0, metavar="USD", help="Skip the day's runs after this much.")]
IdleSeconds = Annotated[int | None, typer.Option(min=1, help="Score a session when no run has come for this long.")]
Only = Annotated[str | None, typer.Option(help="Only runs that have this.")]
OnlyVersion = Annotated[int | None, typer.Option(help="Only runs of this version.")]
Since = Annotated[str, typer.Option(help="A date or a time, in UTC unless it has an offset.")]

monitors = command_group("monitors", "Score an agent's production runs.")
backfills = command_group("backfills", "Have a monitor score past runs.")


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


@monitors.command("list")
def list_monitors(agent: Annotated[str | None, typer.Argument()] = None, as_json: AsJson = False) -> None:
    """List the monitors of one agent, or of all."""
    found = lasting_client().monitors.list(agent)
    settings = ("agent", "name", "evaluators", "unit", "sample", "paused")
    rows = found if as_json else ({**each, **each["counts"]} for each in found)
    show_all(rows, as_json, *settings, "scored", "broken", "skipped", "waiting")


@monitors.command()
def create(
    agent: str,
    name: str,
    evaluators: Evaluators = None,
    sample: Sample = None,
    daily_cost_limit: DailyLimit = None,
    sessions: Annotated[bool, typer.Option("--sessions", help="Score whole sessions, and not single runs.")] = False,
    idle_seconds: IdleSeconds = None,
    search: Search = None,
    metadata: Metadata = None,
    capability: Only = None,
    source: Only = None,
    user: Only = None,
    version: OnlyVersion = None,
    as_json: AsJson = False,
) -> None:
    """Score a sample of the runs that end from now on."""
    if not evaluators:
        raise ShipworthyError("Name at least one stored evaluator with --evaluator.")
    wanted = _given(q=search, metadata=metadata, capability=capability, source=source, user=user, version=version)
    settings = _given(sample=sample, daily_cost_limit=daily_cost_limit, idle_seconds=idle_seconds, filter=wanted)
    made = lasting_client().monitors.create(agent, name, evaluators, unit="session" if sessions else "run", **settings)
    show(made, as_json, lambda: _describe(made))


@monitors.command()
def change(
    agent: str,
    name: str,
    evaluators: Evaluators = None,
    sample: Sample = None,
    daily_cost_limit: DailyLimit = None,
    no_limit: Annotated[bool, typer.Option("--no-limit", help="Drop its daily cost limit.")] = False,
    idle_seconds: IdleSeconds = None,
    search: Search = None,
    metadata: Metadata = None,
    capability: Only = None,
    source: Only = None,
    user: Only = None,
    version: OnlyVersion = None,
    clear_filter: Annotated[bool, typer.Option("--clear-filter", help="Drop its earlier filter.")] = False,
    as_json: AsJson = False,
) -> None:
    """Change a monitor. What is not given stays."""
    server = lasting_client().monitors
    stored: Any = server.get(agent, name)
    wanted = _given(q=search, metadata=metadata, capability=capability, source=source, user=user, version=version)
    changes = _given(evaluators=evaluators, sample=sample, daily_cost_limit=daily_cost_limit, idle_seconds=idle_seconds)
    if wanted or clear_filter:
        changes["filter"] = wanted if clear_filter else stored["filter"] | wanted
    if no_limit:
        changes.setdefault("daily_cost_limit", None)
    changed = server.change(agent, name, etag=stored["etag"], **changes)
    show(changed, as_json, lambda: _describe(changed))


@monitors.command("show")
def show_monitor(agent: str, name: str, as_json: AsJson = False) -> None:
    """Show a monitor's settings, and how many runs it has scored, skipped or broken on."""
    found = lasting_client().monitors.get(agent, name)
    show(found, as_json, lambda: _describe(found))


def _describe(monitor: "schemas.MonitorView") -> None:
    does = "is paused. It would score" if monitor["paused"] else "scores"
    what = f"{monitor['sample'] * 100:g}% of the {monitor['unit']}s of {monitor['agent']}"
    say(f"{monitor['name']} {does} {what} with {', '.join(monitor['evaluators'])}.")
    parts = {**monitor["filter"], "metadata": " and ".join(monitor["filter"]["metadata"])}
    if wanted := [f"{name} {value}" for name, value in parts.items() if value]:
        say(f"Only those with {', '.join(wanted)}.")
    say(f"{_counts(monitor['counts'])}, {monitor['waiting']:,} waiting.")
    if (limit := monitor["daily_cost_limit"]) is not None or monitor["cost_today"]:
        say(f"Today it has cost ${monitor['cost_today']:.4f}" + ("." if limit is None else f" of ${limit:g}."))
    if monitor["skipping"]:
        say(f"It skips the rest of today's runs: {monitor['skipping']}.", "yellow")


def _counts(counts: "schemas.MonitorCounts") -> str:
    reasons = ", ".join(f"{reason} {runs:,}" for reason, runs in counts["skipped_for"].items())
    parts = [f"{counts['scored']:,} scored", f"{counts['broken']:,} broken", f"{counts['errors']:,} with an error"]
    parts += [f"{counts['unscored']:,} without a score"] if counts["unscored"] else []
    return ", ".join([*parts, f"{counts['skipped']:,} skipped" + (f" ({reasons})" if reasons else "")])


@monitors.command()
def scores(agent: str, name: str, since: Time = None, until: Time = None, as_json: AsJson = False) -> None:
    """Show each score by version, with its 95% interval; by default, of the last 24 hours."""
    found = lasting_client().monitors.scores(agent, name, since=since, until=until)
    if as_json:
        return show(found, as_json)
    say(f"From {found['since']} to {found['until']}: {_counts(found['counts'])}.")
    rows = [[score["name"], *_cells(series)] for score in found["scores"] for series in score["series"]]
    return table(("score", "version", "evaluator", "passed", "mean", "broke"), rows)


def _cells(series: "schemas.ScoreSeries") -> list[Any]:
    total, passed, mean = series["total"], "", ""
    if ends := total["interval"]:
        tally = f"{total['passed']:,}/{total['passed'] + total['failed']:,}"
        passed = f"{tally}, {total['rate']:.1%} ({ends[0]:.1%} to {ends[1]:.1%})"
    if ends := total["mean_interval"]:
        mean = f"{total['mean']:.4g} ({ends[0]:.4g} to {ends[1]:.4g}) of {total['values']:,}"
    version = f"v{series['version']}" if series["version"] else "none"
    return [version, f"v{series['evaluator_version']}", passed, mean, total["broke"]]


@monitors.command()
def pause(agent: str, name: str) -> None:
    """Sample and score nothing until it is resumed."""
    lasting_client().monitors.change(agent, name, paused=True)


@monitors.command()
def resume(agent: str, name: str) -> None:
    """Go on with the runs that end from now on."""
    lasting_client().monitors.change(agent, name, paused=False)


@monitors.command()
def delete(agent: str, name: str) -> None:
    """Delete a monitor and its plots. The scores that it gave stay on their runs."""
    lasting_client().monitors.delete(agent, name)


@backfills.command()
def start(
    agent: str,
    monitor: str,
    since: Since,
    until: Time = None,
    sample: Sample = None,
    max_cost: MaxCost = None,
    estimate: Annotated[bool, typer.Option("--estimate", help="Only say what it would cost.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask before spending money.")] = False,
    wait: Annotated[bool, typer.Option(help="Show its progress until it ends. Ctrl-C then cancels it.")] = True,
    as_json: AsJson = False,
) -> None:
    """Price and score the runs that the monitor has not seen, has skipped or has broken on."""
    server, options = lasting_client().backfills, _given(until=until, sample=sample, max_cost=max_cost)
    priced = server.estimate(agent, monitor, since, **options)
    if estimate:
        return show(priced, as_json, lambda: say(priced["message"]))
    print(priced["message"], file=sys.stderr)
    if priced["cost"] != 0 and not yes:
        if not sys.stdin.isatty():
            raise ShipworthyError("Nothing was started, since it would cost money. Add --yes to start it.")
        typer.confirm("Start it?", abort=True, err=True)
    backfill = server.start(agent, monitor, since, **options)
    return _show_backfill(_followed(backfill) if wait else backfill, as_json)


def _followed(backfill: "schemas.BackfillView") -> "schemas.BackfillView":
    server = lasting_client().backfills
    interrupt_on_sigterm()
    try:
        while backfill["status"] == "running":
            if sys.stderr.isatty():
                print(f"{_progress(backfill)}\r", end="", file=sys.stderr, flush=True)
            backfill = server.get(backfill["id"], wait=1)
    except KeyboardInterrupt:
        return server.cancel(backfill["id"])
    return backfill


def _progress(backfill: "schemas.BackfillView") -> str:
    status = backfill["status"] + (f" ({backfill['stop_reason']})" if backfill["stop_reason"] else "")
    return f"Backfill {backfill['id']} {status}: {backfill['done']:,} of {backfill['runs']:,}, ${backfill['cost']:.4f}."


def _show_backfill(backfill: "schemas.BackfillView", as_json: bool) -> None:
    show(backfill, as_json, lambda: say(_progress(backfill)))


@backfills.command("list")
def list_backfills(agent: str, monitor: str, as_json: AsJson = False) -> None:
    """List a monitor's backfills, newest first."""
    found = lasting_client().backfills.list(agent, monitor)
    show_all(found, as_json, "id", "status", "since", "until", "done", "runs", "cost")


@backfills.command("show")
def show_backfill(backfill: int, as_json: AsJson = False) -> None:
    """Show how far a backfill is."""
    _show_backfill(lasting_client().backfills.get(backfill), as_json)


@backfills.command()
def cancel(backfill: int, as_json: AsJson = False) -> None:
    """Stop a backfill. What it has scored stays."""
    _show_backfill(lasting_client().backfills.cancel(backfill), as_json)
