"""Cases from documents: the documents, a generation, and the cases that it proposes."""

from datetime import datetime
from typing import Annotated

from pydantic import Field, StringConstraints

from models.enums import DropReason, ExperimentStatus, ProposedCaseStatus
from models.schemas.base import Id, Label, Reply, Request

MOST_QUESTIONS, MOST_DOCUMENTS = 1000, 1000
_Edited = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=10_000)]


class SourceDocumentView(Reply):
    id: int
    name: str
    characters: int
    pages: int | None = Field(description="Of a PDF.")
    pages_without_text: int = Field(description="Blank or scanned pages, which no question is written from.")
    created_at: datetime


class NewGeneration(Request):
    documents: Annotated[list[Id], Field(min_length=1, max_length=MOST_DOCUMENTS)] | None = Field(
        default=None, description="Ids of the dataset's source documents. By default all of them."
    )
    count: int = Field(default=20, ge=1, le=MOST_QUESTIONS, description="Questions to ask for. Some may be dropped.")
    unanswerable: float = Field(default=0.2, ge=0, le=1, description="The share that the documents must not answer.")
    model: Label | None = Field(default=None, description="A registered model. By default the only one.")
    max_cost: Annotated[float, Field(gt=0)] | None = Field(default=None, description="USD.")
    question_field: Label | None = Field(default=None, description="Makes each input an object with this field.")
    answer_field: Label | None = Field(default=None, description="The same, for the expected answer.")


class GenerationEstimate(Reply):
    model: str
    documents: int
    questions: int = Field(description="Fewer than `count` if the documents are too short for that many.")
    unanswerable: int = Field(description="How many of `questions`.")
    calls: int
    cost: float | None = Field(description="USD. Null if the model has no price.")
    message: str


class Dropped(Reply):
    reason: DropReason
    title: str = Field(description="The reason in words.")
    count: int


class GenerationView(Reply):
    id: int
    dataset: str
    status: ExperimentStatus
    message: str | None = Field(description="Why it ended early, in words.")
    model: str
    documents: list[int]
    questions: int = Field(description="How many the model is asked for.")
    calls: int
    finished: int = Field(description="How many of `calls` were made.")
    proposed: int = Field(description="Cases that wait to be accepted or discarded.")
    accepted: int
    discarded: int
    dropped: list[Dropped] = Field(description="The most common reason first.")
    cost: float | None = Field(description="USD so far. Null if it is unknown.")
    max_cost: float | None
    started_by: str
    created_at: datetime


class ProposedCaseView(Reply):
    id: int
    status: ProposedCaseStatus
    question: str
    answer: str
    answerable: bool
    passage: str | None = Field(description="As the document has it. If it was not found, as the model quoted it.")
    document: str = Field(description="For an unanswerable question, the one that gave its subject.")
    page: int | None
    heading: str | None
    reason: DropReason | None = Field(description="Why it was dropped.")
    detail: str | None
    item_id: int | None = Field(description="The item that it became.")


class CaseIds(Request):
    ids: Annotated[list[Id], Field(min_length=1, max_length=MOST_QUESTIONS)] | None = Field(
        default=None, description="By default all that are proposed."
    )


class CaseEdits(Request):
    question: _Edited | None = None
    answer: _Edited | None = None


class AcceptedCases(Reply):
    added: int = Field(description="Cases that were accepted before are not added again.")
    item_ids: list[int] = Field(description="Of the items that were added.")
