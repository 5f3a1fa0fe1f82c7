"""An eval file as it was when it was applied."""

from datetime import datetime
from typing import Any

from sqlalchemy import UniqueConstraint
from sqlmodel import Field

from models.tables.base import Owned, json_field, now, reference


class Snapshot(Owned, table=True):
    """Experiments start from this, so that what someone else applies meanwhile cannot change what they test."""

    __tablename__ = "snapshots"
    __table_args__ = (UniqueConstraint("environment_id", "digest"),)

    digest: str
    applied_at: datetime = Field(default_factory=now)
    # It was not applied for some time, so it has lost its keys and starts nothing. Applying the file opens it again.
    closed: bool = False
    # Null on the main branch.
    branch: str | None = None
    version_id: int = reference("agent_versions")
    # The columns of the file's models, with their keys sealed.
    models: list[dict[str, Any]] = json_field(list)
    # Each is a `services.applying.plans.EvalPlan`.
    evals: list[dict[str, Any]] = json_field(list)
    # The ids of its conversation tests, and the revision of the agent's tests that holds them.
    test_ids: list[int] = json_field(list)
    test_revision: int = 0
    # By id, for the tests that only this branch has.
    test_names: dict[str, str] = json_field(dict)
