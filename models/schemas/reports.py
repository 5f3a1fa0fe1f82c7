"""An experiment's report: its verdict and figures, worded once for the terminal, Markdown and the pages.

Whoever shows it must escape each `Phrase` of the kind `user`, each `FigureRow.name` and `note`, and the names in a
`ConfusionTable`. All other text is our own.
"""

from typing import Literal

from pydantic import Field

from models.enums import Verdict
from models.schemas.base import Reply
from models.schemas.experiments import Bin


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
    ends: list[str] = Field(description="Those of the difference's interval.", examples=[["+2.0", "+23.0"]])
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
    passed: int | None = Field(default=None, description="With `out_of`, for a figure that is a count of runs.")
    out_of: int | None = None
    histogram: list[Bin] = []
    note: str = Field(default="", description="The user's text: its labels, or why it has no value.")
    interval: str
    no_score: int
    change: FigureChange | None


class FigureTable(Reply):
    """The figures of one kind, such as the pass rate of each score."""

    kind: Literal["scores", "means", "preferences", "metrics", "classes", "labels", "usage"]
    subject: str = Field(description="What a row is.", examples=["score"])
    measure: str = Field(description="What its figure is.", examples=["runs passed"])
    unit: str = Field(description="That of a change, if it has one.", examples=["points"])
    changes: tuple[str, str] = Field(
        description="What `fixed` and `broken` are called.", examples=[["fixed", "broken"]]
    )
    rows: list[FigureRow]


class ConfusionTable(Reply):
    """Counts of runs: a row for each expected class, and a column for each predicted one."""

    score: str
    expected: list[str]
    predicted: list[str]
    runs: list[list[int]]


class ExperimentReport(Reply):
    tally: list[Phrase] = Field(description="Its goal's figure, such as how many items passed.")
    verdict: VerdictText | None
    no_baseline: str | None = Field(description="Why an eval's experiment has no verdict.")
    tables: list[FigureTable]
    confusion: list[ConfusionTable]
    facts: list[str] = Field(description="Lines on its outcomes, cost, duration and repeats.")
