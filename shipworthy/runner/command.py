"""One `shipworthy run`, from its options to its reports and its exit code."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shipworthy.cli.output import say
from shipworthy.errors import ShipworthyError
from shipworthy.evalfile.loader import load
from shipworthy.reports import terminal
from shipworthy.reports.files import ReportFiles, saved_in, write_json
from shipworthy.reports.results import EXIT_CODES, Result, finding, overall
from shipworthy.runner.handover import hand_on
from shipworthy.runner.selection import Only
from shipworthy.runner.session import Session, opened, promote

if TYPE_CHECKING:
    from shipworthy.client import schemas


@dataclass
class RunCommand:
    file: Path
    files: ReportFiles
    as_json: bool
    baseline: Path | None
    branch: str | None
    only: Only
    # What each experiment is started with.
    options: dict[str, Any]
    max_cost: float | None
    promote: bool
    accept: bool
    # Ctrl-C cancelled its last run.
    interrupted: bool = False

    def run(self) -> int:
        self.files.prepare()
        saved = saved_in(self.baseline, accept=self.accept) if self.baseline else None
        loaded = load(self.file)
        if not (loaded.spec.evals or loaded.spec.tests):
            raise loaded.document.error("evals", "there is nothing to run; add an eval or a test.")
        branch = loaded.branch(self.branch)
        self._refuse_clashes(branch)
        self.only.check(loaded)
        with opened(loaded, reports=self.files.paths, branch=branch, saved=saved) as session:
            live_before = session.client.agents.get(session.applied["agent"])["live"]
            results, promotion = self._results(session), None
            try:
                results = [session.accept(result) for result in results] if self.accept else results
                promotion = promote(session, results, live_before) if self.promote else None
            finally:
                results, kept = hand_on(session, results)
                self.files.write(results, promotion, kept)
            if self.as_json:
                write_json(sys.stdout, results, kept)
            self._show(session, results, promotion, live_before)
            self.interrupted = session.interrupted
        return EXIT_CODES[promotion["verdict"] if promotion else overall(results)]

    def _results(self, session: Session) -> list[Result]:
        plan = self.only.plan(session.client, session.file, session.applied)
        if not (plan.evals or plan.has_tests):
            print("Nothing failed the last time that it ran, so nothing was run. Now run it all.", file=sys.stderr)
        sized = {name: self.options[name] for name in ("override", "repeats", "sample")}
        for estimate in session.estimates(plan, **sized):
            print(estimate, file=sys.stderr)
        results = session.run_evals(plan, **self.options, max_cost=self.max_cost, no_regression=self.promote)
        return session.rescore_baselines(results, self.max_cost)

    def _show(
        self, session: Session, results: list[Result], promotion: schemas.GateCheck | None, live: int | None
    ) -> None:
        if results and not self.as_json:
            terminal.show_results(results)
            steps = terminal.about_baselines if self.promote else terminal.next_steps
            for step in steps(results, live, saved=session.saved is not None):
                say(step)
        if session.process and (log := session.process.place.log) and log.stat().st_size:
            print(f"What the agent printed, tracebacks included, is in {log}", file=sys.stderr)
        if promotion:
            print(finding(promotion), file=sys.stderr if self.as_json else sys.stdout)

    def _refuse_clashes(self, branch: str | None) -> None:
        if self.promote and branch:
            raise ShipworthyError(
                f"--promote is for the main branch, and this is {branch}; `--branch main` overrules that."
            )
        if self.promote and (self.options["sample"] or self.baseline):
            raise ShipworthyError(
                "--promote needs a whole run against the live version; leave out --sample and --baseline."
            )
        if self.only and (self.promote or self.accept):
            raise ShipworthyError("--promote and --accept need a whole run; leave out --failed, --item and --eval.")
        if self.options["stop_early"] and self.baseline:
            raise ShipworthyError("--stop-early needs a baseline on the server; leave it out, or leave out --baseline.")
