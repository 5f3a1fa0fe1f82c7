"""The files that a run writes its reports to."""

from dataclasses import dataclass
from pathlib import Path

from shipworthy.running.checks import Check
from shipworthy.running.junit import as_junit
from shipworthy.running.markdown import as_markdown
from shipworthy.running.reports import Baselines, as_json
from shipworthy.running.results import Result


@dataclass(frozen=True)
class ReportFiles:
    json: Path | None
    junit: Path | None
    markdown: Path | None
    step_summary: Path | None

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.json, self.junit, self.markdown, self.step_summary) if path]

    def prepare(self) -> None:
        """A file that cannot be written is found out before anything is spent."""
        for path in self.paths:
            path.parent.mkdir(parents=True, exist_ok=True)
            # An older verdict must not outlast a run that breaks off. An older JSON report may be the baseline.
            if path.exists() or path != self.json:
                path.open("w" if path in (self.junit, self.markdown) else "a").close()

    def write(self, results: list[Result], promotion: Check | None, given: Baselines) -> None:
        if self.json:
            self.json.write_text(as_json(results, given) + "\n", encoding="utf-8")
        if self.junit:
            self.junit.write_text(as_junit(results, promotion), encoding="utf-8")
        if self.markdown:
            self.markdown.write_text(as_markdown(results, promotion), encoding="utf-8")
        if self.step_summary:
            with self.step_summary.open("a", encoding="utf-8") as summary:
                summary.write(f"\n{as_markdown(results, promotion)}")
