"""`shipworthy feedback` and `shipworthy labels`."""

from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shipworthy.cli.app import AsJson, client, command_group, json_option, json_or_text
from shipworthy.cli.output import say, show, show_all, table
from shipworthy.errors import ShipworthyError

if TYPE_CHECKING:
    from shipworthy.client import schemas

Agent = Annotated[str | None, typer.Option()]
Thumb = Annotated[bool | None, typer.Option("--up/--down", help="A thumb.", show_default=False)]
Since = Annotated[str | None, typer.Option(help="A date or a time, in UTC unless it has an offset.")]
SKIP, QUIT = "skip", "quit"

feedback = command_group("feedback", "What end users say of production runs.")


@feedback.command()
def give(
    run: Annotated[str, typer.Argument(help="Our id, or your own.")],
    name: str = "feedback",
    thumb: Thumb = None,
    value: float | None = None,
    label: str | None = None,
    comment: str | None = None,
    user: Annotated[str | None, typer.Option(help="Your id for the end user.")] = None,
    agent: Annotated[str | None, typer.Option(help="Whose run it is, when the id is your own.")] = None,
    as_json: AsJson = False,
) -> None:
    """Record an end user's thumb, number or comment."""
    said = {"passed": thumb, "value": value, "label": label, "reason": comment}
    stored = client().feedback.give(run, name, **said, user=user, agent=agent)
    show(
        stored, as_json, lambda: say("Stored." if stored["stored"] else "No run has this id yet, so it waits for one.")
    )


@feedback.command("list")
def list_feedback(
    agent: Agent = None,
    name: str | None = None,
    thumb: Thumb = None,
    since: Since = None,
    limit: Annotated[int, typer.Option(min=1)] = 50,
    as_json: AsJson = False,
) -> None:
    """List feedback, newest first."""
    found = islice(client().feedback.list(agent=agent, name=name, passed=thumb, since=since), limit)
    show_all(found, as_json, "run", "question", "name", "passed", "value", "label", "reason", "by")


@feedback.command()
def summary(agent: Agent = None, since: Since = None, as_json: AsJson = False) -> None:
    """Count thumbs and average numbers, by agent and name."""
    found = client().feedback.summary(agent=agent, since=since)
    if as_json:
        return show(found, as_json)
    rows = [
        [
            each["agent"],
            each["name"],
            _share(each["passed"], each["passed"] + each["failed"]),
            _mean(each),
            each["comments"],
        ]
        for each in found["items"]
    ]
    table(["agent", "name", "thumbs up", "mean", "comments"], rows)
    if found["waiting"]:
        say(f"Waiting for a run that has not arrived: {found['waiting']:,}.")
    return None if rows else say("There is no feedback.")


def _share(count: int, total: int) -> str:
    return f"{count}/{total} ({count / total:.1%})" if total else "-"


def _mean(totals: "schemas.FeedbackTotals") -> str:
    return "-" if totals["mean"] is None else f"{totals['mean']:.4g} of {totals['values']:,}"


labels = command_group("labels", "Labelling queues: people answer a rubric about runs.")


@labels.command()
def create(
    name: str,
    experiment: Annotated[str | None, typer.Option(metavar="ID", help="Draw from this experiment's runs.")] = None,
    agent: Annotated[str | None, typer.Option(help="Draw from this agent's production runs.")] = None,
    monitor: Annotated[str | None, typer.Option(help="Only those that this monitor of the agent has scored.")] = None,
    only: Annotated[str | None, typer.Option("--filter", help="Only runs that match: JSON, or @file.")] = None,
    size: Annotated[int, typer.Option(help="How many runs to draw at random.")] = 100,
    rubric: Annotated[str | None, typer.Option(help="Criteria: JSON, or @file. By default the judges'.")] = None,
    instructions: str = "",
    labels_per_run: Annotated[int, typer.Option(help="How many people label each run.")] = 1,
    seed: int | None = None,
    as_json: AsJson = False,
) -> None:
    """Make a queue of runs for people to label."""
    source = {"experiment": experiment, "agent": agent, "monitor": monitor, "filter": json_option(only) or {}}
    asked = {"rubric": json_option(rubric), "instructions": instructions, "labels_per_run": labels_per_run}
    made = client().label_queues.create(name, **source, **asked, size=size, seed=seed)
    show(made, as_json, lambda: say(_progress(made)))


def _progress(queue: "schemas.LabelQueueView | schemas.LabelQueueDetail") -> str:
    among = f"{queue['drawn_from']:,}" + ("" if queue["is_random_sample"] else " that match its filter")
    return f"{queue['name']}: {queue['done']:,} of {queue['runs']:,} runs labelled, drawn at random from {among}."


@labels.command("list")
def list_queues(as_json: AsJson = False) -> None:
    """List the queues, newest first."""
    show_all(client().label_queues.list(), as_json, "name", "agent", "experiment", "runs", "done", "yours")


@labels.command("show")
def show_queue(name: str, as_json: AsJson = False) -> None:
    """Show how far a queue is, how far its people agree, and the corrected rates."""
    found = client().label_queues.get(name)
    if as_json:
        return show(found, as_json)
    say(_progress(found))
    rows = [
        [
            each["criterion"],
            _share(each["agreed"], each["pairs"]),
            "-" if each["alpha"] is None else f"{each['alpha']:.2f}",
        ]
        for each in found["agreement"]
        if each["pairs"]
    ]
    table(["criterion", "people agree", "alpha"], rows)
    rows = [[each["name"], f"{each['runs']:,}", _share(each["agreed"], each["pairs"])] for each in found["people"]]
    table(["person", "runs", "agrees with the others"], rows)
    if found["disputed"]:
        say(f"Disputed runs: {found['disputed']:,}. Decide them with `shipworthy labels settle`.", "yellow")
    return say_corrected(found["corrected"])


def say_corrected(rates: Iterable["schemas.CorrectedRate"]) -> None:
    for each in rates:
        say(f"{each['score']}: {each['message']}")


def _show_run(run: "schemas.RunToLabel") -> None:
    say(f"\nRun {run['position']}", "bold")
    show({name: dict(run)[name] for name in ("input", "expected", "tool_calls", "output")}, False)


def _options(question: "schemas.LabelQuestion") -> dict[str, Any]:
    """The answers, by what is typed for each."""
    if scale := question["scale"]:
        return {str(number): number for number in range(scale[0], scale[1] + 1)}
    if choices := question["choices"]:
        return {str(number): choice for number, choice in enumerate(choices, 1)}
    return {"y": True, "n": False}


def _ask(run: "schemas.RunToLabel") -> dict[str, Any] | str:
    """The answers by criterion, or SKIP or QUIT."""
    answers = {}
    for question in run["questions"]:
        options, scale = _options(question), question["scale"]
        say(f"{question['name']}: {question['rubric']}", "bold")
        if question["choices"]:
            say("  ".join(f"{key}: {choice}" for key, choice in options.items()))
        hint = f"{scale[0]} to {scale[1]}" if scale else ", ".join(options)
        while (typed := typer.prompt(f"{hint}, s to skip, q to stop").strip().lower()) not in options:
            if typed in ("s", "q"):
                return SKIP if typed == "s" else QUIT
        answers[question["name"]] = options[typed]
    return answers


def _notes(wanted: bool) -> dict[str, Any]:
    if not wanted:
        return {}
    comment = typer.prompt("Comment", default="", show_default=False)
    expected = typer.prompt("The right answer, if this is not", default="", show_default=False)
    return {"comment": comment, "expected": json_or_text(expected) if expected else None}


Notes = Annotated[bool, typer.Option("--notes", help="Also ask for a comment and the right answer.")]


@labels.command()
def work(
    name: str,
    notes: Notes = False,
    skipped: Annotated[bool, typer.Option("--skipped", help="Bring back the runs that you skipped.")] = False,
) -> None:
    """Label runs one at a time. You see no score, and nobody else's label."""
    queues = client().label_queues
    if instructions := queues.get(name)["instructions"]:
        say(instructions)
    run = queues.next(name, skipped=skipped)["run"]
    while run:
        _show_run(run)
        answers = _ask(run)
        if isinstance(answers, dict):
            queues.label(name, run["position"], answers, **_notes(notes))
        elif answers == SKIP:
            queues.skip(name, run["position"])
        else:
            return
        run = queues.next(name)["run"]
    say("\nNo run is left for you.")


@labels.command()
def settle(name: str, notes: Notes = False) -> None:
    """Go through the runs on which people differ, and give the label that counts."""
    queues = client().label_queues
    for disputed in list(queues.runs(name, "disputed")):
        run = queues.run(name, disputed["position"])
        _show_run(run)
        show_all(disputed["labels"], False, "by", "answers", "comment", "expected")
        answers = _ask(run)
        if answers == QUIT:
            return
        if isinstance(answers, dict):
            has_corrections = any(each["expected"] is not None for each in disputed["labels"])
            queues.label(name, run["position"], answers, settles=True, **_notes(notes or has_corrections))
    say("\nThat was the last dispute.")


@labels.command()
def runs(
    name: str,
    status: Annotated[str | None, typer.Option(help="open, agreed, disputed or settled.")] = None,
    as_json: AsJson = False,
) -> None:
    """List a queue's runs. Other people's labels show once a run has all that it needs."""
    found = client().label_queues.runs(name, status)
    rows = ({**run, "labels": [{each["by"]: each["answers"]} for each in run["labels"]]} for run in found)
    show_all(found if as_json else rows, as_json, "position", "status", "run", "labels")


@labels.command()
def more(name: str, size: int, as_json: AsJson = False) -> None:
    """Draw more runs, from among the same as before."""
    found = client().label_queues.draw_more(name, size)
    show(found, as_json, lambda: say(_progress(found)))


@labels.command()
def save(
    name: str,
    dataset: Annotated[str | None, typer.Option(help="By default the one that the experiment ran.")] = None,
    new: Annotated[bool, typer.Option("--new", help="Create the dataset.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Also replace expected answers.")] = False,
    as_json: AsJson = False,
) -> None:
    """Save people's corrections, and the outputs that they passed, as expected answers."""
    show(client().label_queues.save_expected(name, dataset=dataset, new=new, overwrite=overwrite), as_json)


@labels.command()
def corrected(
    experiment: Annotated[str | None, typer.Argument()] = None,
    agent: Agent = None,
    monitor: Annotated[str | None, typer.Option(help="With --agent, in place of an experiment.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a judge's rate beside the one that people would have given."""
    if experiment and not (agent or monitor):
        found = list(client().label_queues.corrected(experiment))
    elif agent and monitor and not experiment:
        found = list(client().label_queues.corrected_of_monitor(agent, monitor))
    else:
        raise ShipworthyError("Give either an experiment, or --agent and --monitor.")
    if as_json:
        return show_all(found, as_json)
    return say_corrected(found) if found else say("No random sample has labels. Make one: `shipworthy labels create`.")


@labels.command()
def delete(name: str) -> None:
    """Delete a queue. Its labels stay on their runs."""
    client().label_queues.delete(name)
