"""What people said of a judge's scores."""

from sqlalchemy import BigInteger, UniqueConstraint
from sqlmodel import Field

from models.tables.base import Owned, json_field


class Mark(Owned, table=True):
    """It is about a verdict on a case, so it holds for each run in which that version gave that verdict."""

    __tablename__ = "marks"
    __table_args__ = (UniqueConstraint("environment_id", "judge", "case_key", "criterion", "version", "passed"),)

    # See `services.agreement.judges`.
    judge: str
    version: int
    criterion: str
    rubric: str = json_field(str)
    # A hash of all that the judge was shown.
    case_key: str
    passed: bool

    # Where it was marked.
    experiment_id: str = Field(foreign_key="experiments.id", index=True)
    seq: int
    item_id: int = Field(sa_type=BigInteger)

    is_right: bool
    sampled: bool
    marked_by: str

    @property
    def should_pass(self) -> bool:
        return self.passed == self.is_right
