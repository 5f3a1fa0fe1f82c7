"""`shipworthy evals`, `shipworthy evaluators` and `shipworthy agreement`."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from shipworthy.cli.app import (
    AsJson,
    IfMatch,
    MaxCost,
    Set,
    client,
    command_group,
    config_of,
    interrupt_on_sigterm,
    json_option,
)
from shipworthy.cli.catalog import catalog_group
from shipworthy.cli.output import say, show, show_all, table

if TYPE_CHECKING:
    from shipworthy.client import schemas
Config = Annotated[str, typer.Option(help="JSON, or @file.")]
Evaluator = Annotated[str | None, typer.Argument(help="An ai_judge evaluator.")]
TestsOf = Annotated[str | None, typer.Option(help="In place of an evaluator: the judged checks of this agent's tests.")]
_FIGURES = ("agrees", "kappa", "false passes", "false fails")

evals = catalog_group(
    "evals", "What is tested, on which cases, by which checks.", "name", "agent", "capability", "dataset", "repeats"
)


@evals.command()
def create(
    name: str,
    agent: Annotated[str, typer.Option()],
    dataset: Annotated[str, typer.Option()],
    evaluator: Annotated[list[str], typer.Option(help="Give it once for each.")],
    capability: str | None = None,
    mapping: Annotated[str | None, typer.Option(help="JSON, or @file.")] = None,
    repeats: int = 1,
    require: Annotated[str | None, typer.Option(help="What an experiment must meet: JSON, or @file.")] = None,
    user: Annotated[str | None, typer.Option(help="A simulated user, to play each item: JSON, or @file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Create an eval."""
    settings = {
        "capability": capability,
        "mapping": json_option(mapping),
        "repeats": repeats,
        "user": json_option(user),
    }
    show(client().evals.create(name, agent, dataset, evaluator, **settings, require=json_option(require)), as_json)


@evals.command("require")
def set_requirement(
    name: str, require: Annotated[str, typer.Argument(help="JSON or @file; null for no gate.")], as_json: AsJson = False
) -> None:
    """Set what an eval's experiments must meet."""
    show(client().evals.change(name, require=json_option(require)), as_json)


@evals.command("show")
def show_eval(name: str, as_json: AsJson = False) -> None:
    """Show an eval."""
    show(client().evals.get(name), as_json)


@evals.command()
def fit(name: str, version: int | None = None, as_json: AsJson = False) -> None:
    """List the items that do not fit the agent's input schema."""
    show(client().evals.fit(name, version), as_json)


@evals.command()
def matrix(name: str, as_json: AsJson = False) -> None:
    """Show the newest six experiments, score by score."""
    from shipworthy.reports.terminal import show_matrix

    found = client().comparisons.matrix(name)
    show(found, as_json, lambda: show_matrix(found))


@evals.command()
def estimate(
    name: str, version: int | None = None, settings: Set = None, repeats: int | None = None, as_json: AsJson = False
) -> None:
    """Say what an experiment would cost."""
    override = config_of(settings)
    found = client().experiments.estimate(name, version=version, override=override, repeats=repeats)
    show(found, as_json, lambda: say(found["message"]))


evaluators = catalog_group("evaluators", "The checks that score runs.", "name", "kind", "version")


@evaluators.command("create")
def create_evaluator(name: str, kind: str, config: Config, as_json: AsJson = False) -> None:
    """Create an evaluator: an assertion, a reference, an ai_judge or code."""
    show(client().evaluators.create(name, kind, json_option(config)), as_json)


@evaluators.command("show")
def show_evaluator(name: str, version: int | None = None, as_json: AsJson = False) -> None:
    """Show an evaluator, or one of its versions."""
    show(client().evaluators.get(name) if version is None else client().evaluators.version(name, version), as_json)


@evaluators.command()
def versions(name: str, as_json: AsJson = False) -> None:
    """List an evaluator's versions, newest first."""
    show_all(client().evaluators.versions(name), as_json, "version", "config", "created_by", "created_at")


@evaluators.command()
def change(name: str, config: Config, if_match: IfMatch = None, as_json: AsJson = False) -> None:
    """Replace an evaluator's config, which raises its version."""
    show(client().evaluators.change(name, json_option(config), etag=if_match), as_json)


agreement = command_group("agreement", "Mark a judge's scores, and see how often it is right.")


class Opinion(StrEnum):
    right = "right"
    wrong = "wrong"


def _agreed(figures: "schemas.Figures") -> str:
    return f"{figures['agreed']}/{figures['marks']} ({figures['agreement']:.1%})" if figures["marks"] else "-"


def _cells(figures: "schemas.Figures") -> list[str]:
    return [
        _agreed(figures),
        "-" if figures["kappa"] is None else f"{figures['kappa']:.4f}",
        f"{figures['false_passes']} of {figures['should_fail']}",
        f"{figures['false_fails']} of {figures['should_pass']}",
    ]


@agreement.command("show")
def show_agreement(evaluator: Evaluator = None, tests_of: TestsOf = None, as_json: AsJson = False) -> None:
    """Show the figures of each criterion and version."""
    found = client().agreement.get(evaluator, agent=tests_of)
    if as_json:
        return show_all(found, as_json)
    rows = [
        [each["rubric"] if tests_of else each["criterion"], each["version"], *_cells(each), _agreed(each["sampled"])]
        for each in found
    ]
    table(["criterion", "version", *_FIGURES, "in the sample alone"], rows)
    if disputed := sum(each["disputed"] for each in found):
        say(f"Cases on which people differ: {disputed:,}. Their majority counts, and a tie is left out.", "yellow")
    return None if found else say("No score is marked yet. Start with `shipworthy agreement review`.")


@agreement.command()
def review(
    evaluator: Evaluator = None, tests_of: TestsOf = None, size: int = 20, seed: int = 0, as_json: AsJson = False
) -> None:
    """Go through a random sample of unmarked scores, and mark each. With --json, only print the sample."""
    server = client()
    sample = server.agreement.sample(evaluator, agent=tests_of, size=size, seed=seed)
    if as_json or not sample:
        return show_all(sample, as_json)
    for number, judged in enumerate(sample, 1):
        say(f"\n{number} of {len(sample)}: {judged['run']}", "bold")
        show(
            {name: dict(judged)[name] for name in ("input", "expected", "output", "rubric", "passed", "reason")}, False
        )
        right = typer.confirm("Is the judge right?", default=None)
        server.agreement.mark(judged["run"], judged["score"], right=right, sampled=True)
    return show_agreement(evaluator, tests_of)


@agreement.command()
def mark(
    run: str,
    score: str,
    opinion: Opinion,
    settles: Annotated[bool, typer.Option("--settles", help="Decide a dispute.")] = False,
    as_json: AsJson = False,
) -> None:
    """Mark one score of a run right or wrong."""
    judged = client().agreement.mark(run, score, right=opinion is Opinion.right, settles=settles)
    show(judged if as_json else judged["mark"] or {}, as_json)


@agreement.command()
def unmark(mark_id: int) -> None:
    """Remove a mark."""
    client().agreement.unmark(mark_id)


@agreement.command()
def marks(
    evaluator: Evaluator = None,
    tests_of: TestsOf = None,
    wrong: Annotated[bool, typer.Option("--wrong", help="Only the disagreements.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the marks, newest first."""
    found = client().agreement.marks(evaluator, agent=tests_of, right=False if wrong else None)
    rows = found if as_json else ({**each, **(each["mark"] or {})} for each in found)
    show_all(rows, as_json, "id", "run", "score", "version", "output", "passed", "right", "marked_by")


@agreement.command("try")
def try_config(
    evaluator: str,
    config: Annotated[str | None, typer.Option(help="JSON, or @file. By default the saved config.")] = None,
    max_cost: MaxCost = None,
    as_json: AsJson = False,
) -> None:
    """Judge the marked cases under another config, without saving it."""
    interrupt_on_sigterm()
    server = client()
    trial = server.agreement.start_trial(evaluator, json_option(config), max_cost=max_cost)
    try:
        while trial["status"] == "running":
            trial = server.agreement.trial(trial["id"], wait=30)
    except KeyboardInterrupt:
        server.experiments.cancel(trial["id"])
        raise
    if as_json:
        return show(trial, as_json)
    rows = []
    for each in trial["criteria"]:
        rows.append([each["criterion"], "as marked", *_cells(each["before"])])
        rows.append(["", f"tried: {each['fixed']} fixed, {each['broken']} broken", *_cells(each["after"])])
        if each["no_score"]:
            say(f"{each['criterion']}: {each['no_score']} got no score, and are not counted. {each['cause']}", "yellow")
    table(["criterion", "verdicts", *_FIGURES], rows)
    keep = f"To keep it, change the evaluator with --if-match {trial['evaluator_etag']}."
    return say(trial["message"] or f"Nothing was saved. {keep}")
