"""`shipworthy rollouts` and `shipworthy alerts`."""

from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from shipworthy.cli.agents import version_number
from shipworthy.cli.app import AsJson, IfMatch, client, command_group, lasting_client
from shipworthy.cli.output import say, show, show_all, table

if TYPE_CHECKING:
    from shipworthy.client import schemas

OfAgent = Annotated[str | None, typer.Option(help="Only this agent's.")]
Wait = Annotated[bool, typer.Option("--wait", help="Return when it has ended. Exits 1 unless it passed or went live.")]

rollouts = command_group("rollouts", "Give a candidate a share of production, and let the evidence decide.")


def _row(figure: "schemas.FigureEvidence") -> list[str]:
    is_mean = figure["kind"] == "mean"
    levels = [
        "" if each is None else format(each, ".4g" if is_mean else ".1%") for each in (figure["canary"], figure["live"])
    ]
    interval = " to ".join(f"{100 * end:+.1f}" for end in figure["interval"] or ())
    return [figure["name"] + " (mean)" * is_mean, *levels, f"{figure['pairs']:,}", interval, figure["finding"]]


def _show(found: "schemas.RolloutView", as_json: bool) -> None:
    def render() -> None:
        canary, live = f"v{found['version']}", f"v{found['live']}"
        say(f"{found['id']}: {canary} of {found['agent']} at {100 * found['share']:g}%, {found['status']}", "bold")
        say(found["message"])
        table(
            ["figure", canary, live, "pairs", "gain, in points", "finding"], [_row(each) for each in found["figures"]]
        )
        if found["runs"]:
            say(f"Runs that show why: {' '.join(found['runs'])}")

    show(found, as_json, render)


@rollouts.command()
def start(
    agent: str,
    version: str,
    share: Annotated[float, typer.Option(help="Of users, sessions or runs: 0.1 is a tenth.")],
    monitor: Annotated[str, typer.Option(help="The monitor whose scores decide.")],
    max_drop: Annotated[
        float | None, typer.Option(help="The loss that it must be shown within. By default 0.05.")
    ] = None,
    promote: Annotated[bool, typer.Option("--promote", help="Make it live once it has passed.")] = False,
    wait: Wait = False,
    as_json: AsJson = False,
) -> None:
    """Start a rollout."""
    started = lasting_client().rollouts.start(agent, version_number(version), share, monitor, max_drop, promote)
    show_rollout(started["id"], wait, as_json)


@rollouts.command("show")
def show_rollout(rollout: str, wait: Wait = False, as_json: AsJson = False) -> None:
    """Show a rollout and its evidence."""
    found = client().rollouts.wait(rollout) if wait else client().rollouts.get(rollout)
    _show(found, as_json)
    if wait and found["status"] not in ("passed", "promoted"):
        raise typer.Exit(1)


@rollouts.command("list")
def list_rollouts(agent: OfAgent = None, as_json: AsJson = False) -> None:
    """List the rollouts, the newest first."""
    show_all(client().rollouts.list(agent), as_json, "id", "agent", "version", "share", "status", "message")


@rollouts.command()
def set_share(rollout: str, share: float, if_match: IfMatch = None, as_json: AsJson = False) -> None:
    """Give the candidate another share. The evidence so far stands."""
    _show(client().rollouts.set_share(rollout, share, etag=if_match), as_json)


@rollouts.command()
def cancel(rollout: str, as_json: AsJson = False) -> None:
    """Take the candidate out."""
    _show(client().rollouts.cancel(rollout), as_json)


alerts = command_group("alerts", "Hear when production has really got worse.")


def _show_alert(found: "schemas.AlertView", as_json: bool) -> None:
    def render() -> None:
        say(f"{found['name']} watches {', '.join(found['watch'])} of {found['agent']}", "bold")
        rows = [[each["name"], each["text"], each["values"], "moved" * each["moved"]] for each in found["figures"]]
        table(["figure", "usual", "from runs", "now"], rows)
        if not found["webhooks"]:
            say("No webhook takes alert.opened yet, so its incidents are only listed.")

    show(found, as_json, render)


@alerts.command()
def create(
    agent: str,
    name: str,
    monitor: Annotated[str | None, typer.Option(help="Also watch this monitor's scores, and that it scores.")] = None,
    watch: Annotated[
        list[str] | None, typer.Option(help="Only scores, errors, cost, duration or scoring. May repeat.")
    ] = None,
    score: Annotated[list[str] | None, typer.Option(help="Only this score of the monitor. May repeat.")] = None,
    as_json: AsJson = False,
) -> None:
    """Add an alert. Its messages go to the webhooks that take alert.opened and alert.resolved."""
    _show_alert(client().alerts.create(agent, name, monitor, watch, score), as_json)


@alerts.command("show")
def show_alert(agent: str, name: str, as_json: AsJson = False) -> None:
    """Show an alert, and the usual level of each figure."""
    _show_alert(client().alerts.get(agent, name), as_json)


@alerts.command("list")
def list_alerts(agent: OfAgent = None, as_json: AsJson = False) -> None:
    """List the alerts."""
    show_all(client().alerts.list(agent), as_json, "agent", "name", "monitor", "watch", "open_incidents")


@alerts.command()
def delete(agent: str, name: str) -> None:
    """Delete an alert. Its incidents stay."""
    client().alerts.delete(agent, name)


@alerts.command()
def incidents(
    agent: OfAgent = None,
    only_open: Annotated[bool, typer.Option("--open", help="Only those that have not ended.")] = False,
    limit: Annotated[int, typer.Option(min=1)] = 50,
    as_json: AsJson = False,
) -> None:
    """List the newest incidents."""
    found = islice(client().alerts.incidents(agent, "open" if only_open else None), limit)
    show_all(found, as_json, "id", "agent", "status", "message", "created_at")


@alerts.command()
def accept(incident: int, as_json: AsJson = False) -> None:
    """End an incident, by taking the new level for the usual one."""
    show(client().alerts.accept(incident), as_json)
