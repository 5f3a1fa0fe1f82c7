"""Cases from documents: the documents' text, each generation with its queue of calls, and what the model proposed."""

from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, UniqueConstraint
from sqlmodel import Field, SQLModel

from models.enums import DropReason, ExperimentStatus, GenerationCallKind, ProposedCaseStatus
from models.tables.base import Owned, Record, json_field, now, one_of, reference


class SourceDocument(Record, table=True):
    """The text of a file that cases can be written from. It never changes, and the file itself is not kept."""

    __tablename__ = "source_documents"
    __table_args__ = (UniqueConstraint("dataset_id", "name"),)

    dataset_id: int = reference("datasets")
    name: str
    characters: int
    pages: int | None = None
    pages_without_text: int = 0
    # When it was last uploaded or written from.
    used_at: datetime = Field(default_factory=now)
    # Each is the fields of a `scoring.documents.excerpts.Section`.
    sections: list[Any] = json_field(list)


class Generation(Owned, table=True):
    """One request for a model to write cases from documents; see `services.documents.generations`."""

    __tablename__ = "generations"

    dataset_id: int = reference("datasets", index=True)
    documents: list[int] = json_field(list)
    model: str
    max_cost: float | None = None
    question_field: str | None = None
    answer_field: str | None = None
    started_by: str
    # How many the model is asked for.
    questions: int

    status: ExperimentStatus = one_of(ExperimentStatus, default="running", index=True)
    message: str | None = json_field()
    calls: int
    finished: int = 0
    # Null once that of any call is unknown.
    cost: float | None = 0


class GenerationCall(Record, table=True):
    """A call that is still to be made. The transaction that stores its result deletes it."""

    __tablename__ = "generation_calls"

    generation_id: int = reference("generations", index=True, ondelete="CASCADE")
    kind: GenerationCallKind = one_of(GenerationCallKind)
    document_id: int = Field(sa_type=BigInteger)
    excerpt: int
    # How many questions to write, or else which case to check.
    count: int = 0
    case_id: int | None = None


class ProposedCase(SQLModel, table=True):
    __tablename__ = "proposed_cases"

    generation_id: int = reference("generations", primary_key=True, ondelete="CASCADE")
    # From 1, within its generation.
    id: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    status: ProposedCaseStatus = one_of(ProposedCaseStatus)
    question: str = json_field(str)
    answer: str = json_field(str)
    answerable: bool
    passage: str | None = json_field()
    # No foreign key: the name and the passage outlive the document.
    document_id: int = Field(sa_type=BigInteger)
    document: str
    excerpt: int
    page: int | None = None
    heading: str | None = json_field()
    reason: DropReason | None = one_of(DropReason, default=None)
    detail: str | None = json_field()
    item_id: int | None = Field(default=None, sa_type=BigInteger)
