"""The commands that work on a project's eval file: `run`, `pull`, `init`, `schema` and `demo`."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shipworthy.cli.app import (
    AsJson,
    Branch,
    Label,
    MaxCost,
    Set,
    StopEarly,
    app,
    config_of,
    interrupt_on_sigterm,
    label_of,
)
from shipworthy.cli.output import say
from shipworthy.cli.server import show_pages
from shipworthy.errors import ShipworthyError

if TYPE_CHECKING:
    from shipworthy.client import Client
_PACKAGE = Path(__file__).parent.parent
_SCHEMA = _PACKAGE / "starter" / "shipworthy.schema.json"


@app.command()
def run(
    file: Annotated[Path, typer.Argument(help="The eval file.")] = Path("shipworthy.yaml"),
    as_json: AsJson = False,
    json_file: Annotated[Path | None, typer.Option(help="Also write the JSON report to this file.")] = None,
    junit: Annotated[Path | None, typer.Option(help="Also write a JUnit report to this file.")] = None,
    markdown: Annotated[Path | None, typer.Option(help="Also write a summary for a pull request to this file.")] = None,
    baseline: Annotated[Path | None, typer.Option(help="Compare with this JSON report of the main branch.")] = None,
    branch: Branch = None,
    failed: Annotated[bool, typer.Option("--failed", help="Run only what fell short the last time.")] = False,
    item: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Run only this case or test. May repeat.")
    ] = None,
    evals: Annotated[
        list[str] | None, typer.Option("--eval", metavar="NAME", help="Run only this eval, or `tests`. May repeat.")
    ] = None,
    watch: Annotated[bool, typer.Option("--watch", help="Run again whenever a file changes.")] = False,
    sample: Annotated[int | None, typer.Option(min=1, max=10**9, help="Run only this many items of each eval.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, max=2**53 - 1, help="Draws another sample.")] = None,
    concurrency: Annotated[int | None, typer.Option(min=1, max=1000, help="Agent calls at once.")] = None,
    repeats: Annotated[int | None, typer.Option(min=1, max=10, help="Runs of each item.")] = None,
    settings: Set = None,
    label: Label = None,
    stop_early: StopEarly = False,
    max_cost: MaxCost = None,
    promote: Annotated[bool, typer.Option("--promote", help="Make it live if it passes and is not worse.")] = False,
    accept: Annotated[bool, typer.Option("--accept", help="Let this run be the baseline even if it is worse.")] = False,
) -> None:
    """Test the agent that an eval file describes.

    Exits 0 if it passed, 1 if it failed, 2 on bad usage or a bad file, and 3 if missing results leave it open.
    """
    from shipworthy.reports.files import ReportFiles
    from shipworthy.runner.command import RunCommand
    from shipworthy.runner.selection import Only

    interrupt_on_sigterm()
    step_summary = os.environ.get("GITHUB_STEP_SUMMARY")
    files = ReportFiles(json_file, junit, markdown, Path(step_summary) if step_summary else None)
    options = {"override": config_of(settings), "label": label_of(settings, label), "stop_early": stop_early}
    sizes = {"repeats": repeats, "sample": sample, "seed": seed, "concurrency": concurrency}
    only = Only(evals or (), item or (), failed)
    command = RunCommand(file, files, as_json, baseline, branch, only, {**options, **sizes}, max_cost, promote, accept)
    if watch:
        from shipworthy.runner.watch import watch as run_at_each_change

        raise typer.Exit(run_at_each_change(command))
    raise typer.Exit(command.run())


@app.command()
def pull(file: Annotated[Path, typer.Argument(help="The eval file.")] = Path("shipworthy.yaml")) -> None:
    """Write the live version's config into the eval file and its prompt files."""
    from shipworthy.evalfile.loader import load
    from shipworthy.runner.pull import pull_live

    for line in pull_live(load(file)):
        say(line)


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(help="Where to write it.")] = Path(),
    template: Annotated[str | None, typer.Option(help="rag, classifier, extraction or agent.")] = None,
) -> None:
    """Write a starter: an eval file, its schema for editors, an agent and some cases. No file is overwritten."""
    recipes = {path.name: path for path in (_PACKAGE / "recipes").iterdir() if (path / "shipworthy.yaml").exists()}
    if template is not None and template not in recipes:
        raise ShipworthyError(f"--template: give one of {', '.join(sorted(recipes))}.")
    files = {*recipes.get(template or "", _PACKAGE / "starter").iterdir(), _SCHEMA}
    sources = sorted((path for path in files if path.is_file()), key=lambda path: path.name)
    file = folder / "shipworthy.yaml"
    if file.exists():
        raise ShipworthyError(f"{file} would be overwritten; run it, or name another folder: shipworthy init evals")
    folder.mkdir(parents=True, exist_ok=True)
    kept = [source.name for source in sources if (folder / source.name).exists()]
    for source in sources:
        if source.name not in kept:
            (folder / source.name).write_bytes(source.read_bytes())
        print(f"{'Kept your' if source.name in kept else 'Wrote'} {folder / source.name}")
    if template is None:
        file.write_text(file.read_text("utf-8").replace("my-agent", f'"{_agent_name(folder)}"'), "utf-8")
    first = f"name your function and your cases in {file}, then " if kept else ""
    print(f"Next: {first}shipworthy run {file}")


def _agent_name(folder: Path) -> str:
    """The project's name, since projects whose agents share a name would share one live version."""
    from shipworthy.sdk.imports import project_root

    return "-".join(re.findall(r"[^\W_]+", project_root(folder.resolve()).name.lower()[:100])) or "my-agent"


@app.command()
def schema() -> None:
    """Print the eval file's JSON Schema, for editors."""
    print(_SCHEMA.read_text(encoding="utf-8"), end="")


@app.command()
def demo() -> None:
    """Improve a small agent that needs no key: baseline, trace, sweep, verdict, candidate."""
    from shipworthy.evalfile.loader import load
    from shipworthy.runner.demo import run_demo
    from shipworthy.runner.session import opened

    interrupt_on_sigterm()
    with opened(load(_PACKAGE / "demo" / "shipworthy.yaml")) as session:
        if not (page := run_demo(session)):
            raise typer.Exit(3)
        if sys.stdin.isatty() and sys.stdout.isatty():
            _offer_pages(session.client, page)


def _offer_pages(connection: "Client", page: str) -> None:
    """If the server stops with the demo, this waits while the pages are in use."""
    from shipworthy.runner.server import outlasts_command

    with suppress(typer.Abort, KeyboardInterrupt, EOFError):
        if typer.confirm("\nSee these results in the browser?", default=True):
            show_pages(connection, page)
            if not outlasts_command():
                input("Press Enter when you are done. To come back: shipworthy serve, then shipworthy open. ")
