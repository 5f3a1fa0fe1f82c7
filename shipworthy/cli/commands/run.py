"""`shipworthy run`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from shipworthy.cli.app import AsJson, app, interrupt_on_sigterm
from shipworthy.cli.options import MaxCost, Set, StopEarly, config_of


@app.command()
def run(
    file: Annotated[Path, typer.Argument(help="The eval file.")] = Path("shipworthy.yaml"),
    as_json: AsJson = False,
    junit: Annotated[Path | None, typer.Option(help="Also write a JUnit report to this file.")] = None,
    concurrency: Annotated[int | None, typer.Option(min=1, max=1000, help="Agent calls at once.")] = None,
    repeats: Annotated[int | None, typer.Option(min=1, max=10, help="Runs of each item.")] = None,
    settings: Set = None,
    stop_early: StopEarly = False,
    max_cost: MaxCost = None,
    promote: Annotated[bool, typer.Option("--promote", help="Make it live if it passes and is not worse.")] = False,
) -> None:
    """Test the agent that an eval file describes.

    Exits 0 if it passed, 1 if it failed, 2 on bad usage or a bad file, and 3 if errors left the answer open.
    """
    from shipworthy.evalfile.loading import load
    from shipworthy.running import display, promoting, reports
    from shipworthy.running.results import EXIT_CODES, overall
    from shipworthy.running.session import opened

    interrupt_on_sigterm()
    loaded, override = load(file), config_of(settings)
    if not (loaded.shape.evals or loaded.shape.tests):
        raise loaded.document.error("evals", "there is nothing to run; add an eval or a test.")
    if junit:
        junit.parent.mkdir(parents=True, exist_ok=True)
    with opened(loaded, reports=[junit] if junit else []) as session:
        live_before = session.client.agents.get(session.applied["agent"])["live"] if promote else None
        for estimate in session.estimates(override=override, repeats=repeats):
            print(estimate, file=sys.stderr)
        results = session.run_evals(
            concurrency=concurrency, repeats=repeats, override=override, stop_early=stop_early, max_cost=max_cost
        )
        if promote and overall(results) == "passed":
            session.rescore_baselines(results, max_cost)
        if as_json:
            print(reports.as_json(results), flush=True)
        else:
            display.show_results(results)
        if junit:
            junit.write_text(reports.as_junit(results), encoding="utf-8")
        if session.process and (log := session.process.place.log) and log.stat().st_size:
            print(f"What the agent printed, tracebacks included, is in {log}", file=sys.stderr)
        code = EXIT_CODES[overall(results)]
        if promote:
            code, outcome = promoting.promote(session.client, results, live_before)
            print(outcome, file=sys.stderr if as_json else sys.stdout)
    raise typer.Exit(code)
