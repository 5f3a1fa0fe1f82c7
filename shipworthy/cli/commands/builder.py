"""`shipworthy builder`."""

from typing import Annotated, Any

import typer

from shipworthy.cli.app import AsJson, described, lasting_client
from shipworthy.cli.output import say, show, show_all, table

builder = described("builder", "Let a model propose tests and fixes. Nothing changes until you accept.")
Model = Annotated[str | None, typer.Option(help="A registered model; by default the agent's own.")]


def _show(agent: str, proposal: Any, as_json: bool) -> None:
    if as_json:
        show(proposal, as_json)
    else:
        show({name: proposal[name] for name in ("id", "kind", "status", "message", "override", "experiment_id")}, False)
        rows = [(index, test["name"], test.get("says"), test["checks"]) for index, test in enumerate(proposal["tests"])]
        table(["number", "name", "says", "checks"], rows)
        if proposal["status"] == "ready":
            say(f"To keep it: shipworthy builder accept {agent} {proposal['id']}")
    if proposal["status"] == "failed":
        raise typer.Exit(3)


@builder.command()
def tests(agent: str, model: Model = None, as_json: AsJson = False) -> None:
    """Propose tests from the agent's instructions and tools."""
    _show(agent, lasting_client().builder.propose_tests(agent, model), as_json)


@builder.command()
def fix(agent: str, model: Model = None, test_run: str | None = None, as_json: AsJson = False) -> None:
    """Propose a fix for the latest failures, and try it."""
    from shipworthy.running.conversation_report import show_report

    api = lasting_client()
    proposal = api.builder.propose_fix(agent, model, test_run)
    if (trial := proposal["experiment_id"]) and not as_json:
        show_report(api.tests.report(agent, api.experiments.wait(trial)["id"]))
    _show(agent, proposal, as_json)


@builder.command("list")
def list_proposals(agent: str, as_json: AsJson = False) -> None:
    """List the proposals, newest first."""
    show_all(lasting_client().builder.list(agent), as_json, "id", "kind", "status", "proposed_by", "created_at")


@builder.command("show")
def show_proposal(agent: str, proposal: int, as_json: AsJson = False) -> None:
    """Show a proposal."""
    _show(agent, lasting_client().builder.get(agent, proposal), as_json)


@builder.command()
def accept(
    agent: str,
    proposal: int,
    only: Annotated[list[int] | None, typer.Option(help="The number of a test to keep; may be repeated.")] = None,
    if_match: Annotated[
        str | None, typer.Option(metavar="ETAG", help="As `drafts show` gave it, to put a fix over later edits.")
    ] = None,
) -> None:
    """Save the proposed tests, or put the fix into the draft."""
    accepted = lasting_client().builder.accept(agent, proposal, only or None, etag=if_match)
    say("The fix is in the draft." if accepted["override"] else f"Saved as tests {accepted['test_ids']}.")


@builder.command()
def dismiss(agent: str, proposal: int) -> None:
    """Throw a proposal away."""
    lasting_client().builder.dismiss(agent, proposal)
