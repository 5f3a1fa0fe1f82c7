"""`shipworthy run`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from shipworthy.cli.app import AsJson, app, interrupt_on_sigterm
from shipworthy.cli.options import Branch, MaxCost, Set, StopEarly, config_of
from shipworthy.cli.output import say
from shipworthy.errors import ShipworthyError


@app.command()
def run(
    file: Annotated[Path, typer.Argument(help="The eval file.")] = Path("shipworthy.yaml"),
    as_json: AsJson = False,
    json_file: Annotated[Path | None, typer.Option(help="Also write the JSON report to this file.")] = None,
    junit: Annotated[Path | None, typer.Option(help="Also write a JUnit report to this file.")] = None,
    markdown: Annotated[Path | None, typer.Option(help="Also write a summary for a pull request to this file.")] = None,
    baseline: Annotated[Path | None, typer.Option(help="Compare with this JSON report of the main branch.")] = None,
    branch: Branch = None,
    sample: Annotated[int | None, typer.Option(min=1, max=10**9, help="Run only this many items of each eval.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, max=2**53 - 1, help="Draws another sample.")] = None,
    concurrency: Annotated[int | None, typer.Option(min=1, max=1000, help="Agent calls at once.")] = None,
    repeats: Annotated[int | None, typer.Option(min=1, max=10, help="Runs of each item.")] = None,
    settings: Set = None,
    stop_early: StopEarly = False,
    max_cost: MaxCost = None,
    promote: Annotated[bool, typer.Option("--promote", help="Make it live if it passes and is not worse.")] = False,
    accept: Annotated[bool, typer.Option("--accept", help="Let this run be the baseline even if it is worse.")] = False,
) -> None:
    """Test the agent that an eval file describes.

    Exits 0 if it passed, 1 if it failed, 2 on bad usage or a bad file, and 3 if missing results leave it open.
    """
    from shipworthy.evalfile.loading import load
    from shipworthy.running import advice, display, promoting, reports
    from shipworthy.running.filing import ReportFiles
    from shipworthy.running.results import EXIT_CODES, overall
    from shipworthy.running.session import opened

    interrupt_on_sigterm()
    step_summary = os.environ.get("GITHUB_STEP_SUMMARY")
    files = ReportFiles(json_file, junit, markdown, Path(step_summary) if step_summary else None)
    saved = reports.baselines_in(baseline) if baseline else None
    files.prepare()
    loaded, override = load(file), config_of(settings)
    if not (loaded.shape.evals or loaded.shape.tests):
        raise loaded.document.error("evals", "there is nothing to run; add an eval or a test.")
    branch = loaded.branch(branch)
    _refuse_clashes(branch, promote, stop_early, bool(baseline), bool(sample))
    with opened(loaded, reports=files.paths, branch=branch, saved=saved) as session:
        live_before = session.client.agents.get(session.applied["agent"])["live"]
        options = {"override": override, "repeats": repeats, "sample": sample}
        for estimate in session.estimates(**options):
            print(estimate, file=sys.stderr)
        results = session.run_evals(
            **options,
            seed=seed,
            concurrency=concurrency,
            stop_early=stop_early,
            max_cost=max_cost,
            no_regression=promote,
        )
        results, promotion = session.rescore_baselines(results, max_cost), None
        try:
            results = [session.accept(result) for result in results] if accept else results
            promotion = promoting.promote(session.client, results, live_before) if promote else None
        finally:
            files.write(results, promotion, saved or {})
        if as_json:
            print(reports.as_json(results, saved or {}), flush=True)
        else:
            display.show_results(results)
            for step in () if promote else advice.next_steps(results, live_before, saved=saved is not None):
                say(step)
        if session.process and (log := session.process.place.log) and log.stat().st_size:
            print(f"What the agent printed, tracebacks included, is in {log}", file=sys.stderr)
        if promotion:
            print(promotion.words, file=sys.stderr if as_json else sys.stdout)
    raise typer.Exit(EXIT_CODES[promotion.verdict if promotion else overall(results)])


def _refuse_clashes(branch: str | None, promote: bool, stop_early: bool, baseline: bool, sample: bool) -> None:
    if promote and branch:
        raise ShipworthyError(
            f"--promote is for the main branch, and this is {branch}; `--branch main` overrules that."
        )
    if promote and (sample or baseline):
        raise ShipworthyError(
            "--promote needs a whole run against the live version; leave out --sample and --baseline."
        )
    if stop_early and baseline:
        raise ShipworthyError("--stop-early needs a baseline on the server; leave it out, or leave out --baseline.")
