"""An experiment's report: its verdict and figures, worded once for the terminal, Markdown and the pages.

Whoever shows it must escape each `Phrase` of the kind `user` and each `FigureRow.name`. All other text is our own.
"""

from typing import Literal

from pydantic import Field

from models.enums import Verdict
from models.schemas.base import Reply


class Phrase(Reply):
    text: str
    kind: Literal["plain", "strong", "user"] = Field(default="plain", description="A `user` phrase must be escaped.")


class VerdictText(Reply):
    """A comparison in words. `paragraph` has it in one piece; `lead`, `scope` and `findings` are its parts."""

    result: Verdict
    paragraph: list[Phrase]
    lead: str = Field(description="What comes before the baseline's name.", examples=["Better than"])
    scope: list[Phrase] = Field(description="What follows it: the scores that are worse, if whole items are not.")
    findings: list[list[Phrase]] = Field(description="A sentence each.")
    difference: str | None = Field(description="Null where none can be given.", examples=["+12.5 points"])
    notes: list[str]


class FigureChange(Reply):
    """A figure against the baseline's, on the items that both have."""

    verdict: Verdict
    before: str
    after: str
    difference: str = Field(description="Empty if no item is paired.", examples=["+12.5 points"])
    interval: str
    fixed: int
    broken: int


class FigureRow(Reply):
    name: str = Field(description="The user's text.")
    text: str = Field(examples=["12/20 (60.0%)"])
    passed: int
    out_of: int
    interval: str
    no_score: int
    change: FigureChange | None


class FigureTable(Reply):
    """The figures of one kind, such as the pass rate of each score."""

    subject: str = Field(description="What a row is.", examples=["score"])
    measure: str = Field(description="What its figure is.", examples=["runs passed"])
    unit: str = Field(description="That of a change.", examples=["points"])
    rows: list[FigureRow]


class ExperimentReport(Reply):
    tally: str = Field(examples=["12/20 (60.0%) items passed"])
    verdict: VerdictText | None
    no_baseline: str | None = Field(description="Why an eval's experiment has no verdict.")
    tables: list[FigureTable]
    facts: list[str] = Field(description="Lines on its outcomes, cost, duration and repeats.")
