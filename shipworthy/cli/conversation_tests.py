"""`shipworthy tests`, `shipworthy conversations` and `shipworthy builder`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from shipworthy.cli.app import AsJson, IfMatch, client, command_group, interrupt_on_sigterm, json_option, lasting_client
from shipworthy.cli.output import say, show, show_all, table
from shipworthy.errors import ShipworthyError

if TYPE_CHECKING:
    from shipworthy.client import schemas

JsonText = Annotated[str, typer.Argument(metavar="JSON", help="JSON, or @file.")]
Version = Annotated[int | None, typer.Option(help="By default the draft.")]
_EXIT_CODES = {"passed": 0, "failed": 1}
Model = Annotated[str | None, typer.Option(help="A registered model; by default the agent's own.")]

tests = command_group("tests", "An agent's conversation tests, and the publish requirement.")
conversations = command_group("conversations", "Conversations, which can be saved as tests.")


def _object(text: str) -> dict[str, Any]:
    if not isinstance(value := json_option(text), dict):
        raise ShipworthyError("Give a JSON object, as the API takes it.")
    return value


@tests.command("list")
def list_tests(agent: str, as_json: AsJson = False) -> None:
    """List the tests, each with its latest result."""
    found = list(client().tests.list(agent))
    rows = [{**test, "result": _status(test)} for test in found]
    show_all(found if as_json else rows, as_json, "id", "name", "type", "held_out", "result")


def _status(test: "schemas.TestView") -> str:
    latest = test["latest"]
    if latest and test["outdated"]:
        return f"not run yet (on v{latest['version']}: {latest['result']})"
    return "changed since the last run" if test["changed"] else latest["result"] if latest else "not run yet"


def _show_test(test: Any, as_json: bool) -> None:
    if as_json:
        show(test, as_json)
        return
    fields = ("id", "name", "type", "held_out", "says", "user", "tools", "ignore", "etag")
    show({name: test[name] for name in fields}, as_json)
    if test["world"]:
        show({"world": test["world"]["name"], "state": test["state"]}, as_json)
    if test["conversation_gone"]:
        say("The conversation that it came from is gone; the test keeps its own copy.")
    checks = [
        (each["id"], each["label"], each["status"], (each["latest"] or {}).get("reason")) for each in test["checks"]
    ]
    table(["check", "passes when", "latest", "reason"], checks)
    table(
        ["run", "version", "result"],
        [(each["experiment_id"], each["version"], each["result"]) for each in test["recent"]],
    )


@tests.command()
def add(agent: str, test: JsonText, as_json: AsJson = False) -> None:
    """Add a test."""
    _show_test(client().tests.add(agent, **_object(test)), as_json)


@tests.command()
def freeze(
    run: str,
    name: Annotated[str | None, typer.Option(help="By default the user's first message.")] = None,
    only_print: Annotated[bool, typer.Option("--print", help="Save nothing; print it for the eval file.")] = False,
    as_json: AsJson = False,
) -> None:
    """Make a scripted test that says what a run's simulated user said."""
    frozen = client().tests.freeze(run, name, save=not only_print)
    saved = f"Saved as test {frozen['id']} of {frozen['agent']}."
    show(frozen, as_json, lambda: say(_for_eval_file(frozen["test"]) if only_print else saved))
    if frozen["left_out"]:
        typer.echo(f"These evaluators did not become checks: {', '.join(frozen['left_out'])}.", err=True)


def _for_eval_file(test: dict[str, Any]) -> str:
    """A file names only a world's class."""
    from shipworthy.evalfile.writing import list_entry

    return "\n".join(list_entry(test | ({"world": test["world"]["name"]} if "world" in test else {})))


@tests.command("show")
def show_test(agent: str, test: int, as_json: AsJson = False) -> None:
    """Show a test, its checks and its recent results."""
    _show_test(client().tests.get(agent, test), as_json)


@tests.command()
def edit(agent: str, test: int, changes: JsonText, if_match: IfMatch = None, as_json: AsJson = False) -> None:
    """Change some fields of a test, such as {"held_out": true}."""
    _show_test(client().tests.change(agent, test, **{"etag": if_match} | _object(changes)), as_json)


@tests.command()
def remove(agent: str, test: int) -> None:
    """Remove a test, and erase its content everywhere."""
    client().tests.remove(agent, test)


@tests.command()
def add_check(agent: str, test: int, check: JsonText, as_json: AsJson = False) -> None:
    """Add a check to a test."""
    _show_test(client().tests.add_check(agent, test, _object(check)), as_json)


@tests.command()
def edit_check(
    agent: str, test: int, check: str, changes: JsonText, if_match: IfMatch = None, as_json: AsJson = False
) -> None:
    """Change what a check looks for, or its description."""
    _show_test(client().tests.change_check(agent, test, check, _object(changes), etag=if_match), as_json)


@tests.command()
def remove_check(agent: str, test: int, check: str) -> None:
    """Remove a check."""
    client().tests.remove_check(agent, test, check)


@tests.command()
def run(
    agent: str,
    only: Annotated[list[int] | None, typer.Option("--test", help="Run this test alone; may be repeated.")] = None,
    repeats: Annotated[int, typer.Option(min=1, max=5)] = 1,
    version: Version = None,
    as_json: AsJson = False,
) -> None:
    """Run the tests. Exits 0 if they passed, 1 if any failed, and 3 otherwise."""
    interrupt_on_sigterm()
    api = lasting_client()
    started = api.tests.start(agent, tests=only or None, repeats=repeats, version=version)["id"]
    try:
        told = None
        while (found := api.experiments.get(started, wait=2))["status"] == "running":
            if found["message"] not in (None, told):
                typer.echo(told := found["message"], err=True)
    except KeyboardInterrupt:
        api.experiments.cancel(started)
    raise typer.Exit(_EXIT_CODES.get(report(agent, started, as_json=as_json), 3))


@tests.command()
def runs(agent: str, as_json: AsJson = False) -> None:
    """List the test runs, newest first."""
    show_all(client().tests.runs(agent), as_json, "id", "version", "repeats", "status", "result", "created_at")


@tests.command()
def report(
    agent: str,
    test_run: str,
    other: Annotated[str | None, typer.Option("--with", help="By default the run before.")] = None,
    as_json: AsJson = False,
) -> str:
    """Show each test's result in a run, and what changed."""
    from shipworthy.reports.terminal import show_test_run

    found = client().tests.report(agent, test_run, other)
    show(found, as_json, lambda: show_test_run(found))
    return found["result"]


@tests.command()
def require(agent: str, off: Annotated[bool, typer.Option("--off", help="Stop requiring them.")] = False) -> None:
    """Refuse to publish this agent unless its tests pass."""
    client().agents.change(agent, require_passing_tests=not off)
    say(f"{agent} {'no longer requires' if off else 'now requires'} passing tests to publish.")


@tests.command()
def ready(agent: str, version: Version = None, as_json: AsJson = False) -> None:
    """Say whether the tests would let a publish through. Exits 1 if not."""
    found = client().tests.readiness(agent, version)
    show(found if as_json else {"ready": found["ready"], "why": found["message"]}, as_json)
    raise typer.Exit(0 if found["ready"] else 1)


@conversations.command("list")
def list_conversations(agent: str, as_json: AsJson = False) -> None:
    """List the conversations, newest first."""
    show_all(client().conversations.list(agent), as_json, "id", "opening", "length", "created_at")


@conversations.command("add")
def add_conversation(agent: str, messages: JsonText, as_json: AsJson = False) -> None:
    """Store a list of OpenAI chat messages."""
    given = json_option(messages)
    show(client().conversations.add(agent, given.get("messages", []) if isinstance(given, dict) else given), as_json)


@conversations.command("show")
def show_conversation(agent: str, conversation: int, as_json: AsJson = False) -> None:
    """Show a conversation."""
    found = client().conversations.get(agent, conversation)
    rows = [[each.get(key) for key in ("role", "content", "tool_calls")] for each in found["messages"]]
    show(found, as_json, lambda: table(["role", "content", "tool calls"], rows))


@conversations.command()
def save(agent: str, conversation: int, name: str, as_json: AsJson = False) -> None:
    """Save a conversation as a test, which checks that its replay does not diverge."""
    test = {"name": name, "type": "conversation", "conversation": conversation, "checks": [{"op": "no_divergence"}]}
    _show_test(client().tests.add(agent, **test), as_json)


@conversations.command()
def delete(agent: str, conversation: int) -> None:
    """Delete a conversation. Tests that were saved from it keep working."""
    client().conversations.delete(agent, conversation)


builder = command_group("builder", "Let a model propose tests and fixes. Nothing changes until you accept.")


def _show_proposal(agent: str, proposal: Any, as_json: bool) -> None:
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


@builder.command("tests")
def propose_tests(agent: str, model: Model = None, as_json: AsJson = False) -> None:
    """Propose tests from the agent's instructions and tools."""
    _show_proposal(agent, lasting_client().builder.propose_tests(agent, model), as_json)


@builder.command()
def fix(agent: str, model: Model = None, test_run: str | None = None, as_json: AsJson = False) -> None:
    """Propose a fix for the latest failures, and try it."""
    from shipworthy.reports.terminal import show_test_run

    api = lasting_client()
    proposal = api.builder.propose_fix(agent, model, test_run)
    if (trial := proposal["experiment_id"]) and not as_json:
        show_test_run(api.tests.report(agent, api.experiments.wait(trial)["id"]))
    _show_proposal(agent, proposal, as_json)


@builder.command("list")
def list_proposals(agent: str, as_json: AsJson = False) -> None:
    """List the proposals, newest first."""
    show_all(lasting_client().builder.list(agent), as_json, "id", "kind", "status", "proposed_by", "created_at")


@builder.command("show")
def show_proposal(agent: str, proposal: int, as_json: AsJson = False) -> None:
    """Show a proposal."""
    _show_proposal(agent, lasting_client().builder.get(agent, proposal), as_json)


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
