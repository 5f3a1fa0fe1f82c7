"""Let agents, evals, datasets, evaluators and models be renamed, archived and deleted; keep evaluators' versions."""

import json

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import ARRAY

revision = "0018"
down_revision = "0017"

_RECORD = sa.text("""
    INSERT INTO evaluator_versions (evaluator_id, version, kind, config, created_at)
    SELECT id, :version, :kind, :config, :created_at FROM evaluators
    WHERE environment_id = :environment AND name = :name AND :version BETWEEN 1 AND version
    ON CONFLICT DO NOTHING
""")
_PINNED = sa.text("""
    SELECT environment_id, evaluators, min(created_at) FROM experiments
    WHERE kind = 'eval' AND branch IS NULL AND environment_id IN (SELECT environment_id FROM evaluators)
    GROUP BY 1, 2 ORDER BY 3
""")
# Only the first version's time is known. The others get that of their first experiment, or else of this upgrade.
_CURRENT = """
    INSERT INTO evaluator_versions (evaluator_id, version, kind, config, created_at)
    SELECT id, version, kind, config, CASE WHEN version = 1 THEN created_at ELSE now() END FROM evaluators
    ON CONFLICT (evaluator_id, version) DO UPDATE SET config = excluded.config
"""


def upgrade() -> None:
    for table in ("agents", "evals", "datasets", "evaluators", "models"):
        op.add_column(table, sa.Column("former_names", ARRAY(sa.Text), server_default="{}", nullable=False))
        for flag in ("archived", "deleted"):
            op.add_column(table, sa.Column(flag, sa.Boolean, server_default="false", nullable=False))
    for table in ("evals", "datasets", "evaluators"):
        op.add_column(table, sa.Column("project", sa.String))
    op.execute(
        "UPDATE evals SET deleted = true, former_names = ARRAY[name], name = name || ' (removed ' || id || ')' "
        "WHERE NOT listed"
    )
    op.drop_index(op.f("ix_evals_environment_id_name"), "evals")
    op.drop_column("evals", "listed")
    op.create_unique_constraint(op.f("uq_evals_environment_id_name"), "evals", ["environment_id", "name"])
    _recover_versions()


def _recover_versions() -> None:
    """Each experiment has a copy of the evaluators that it ran with."""
    op.create_table(
        "evaluator_versions",
        sa.Column("evaluator_id", sa.BigInteger, nullable=False),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("config", sa.Text, nullable=False),
        sa.Column("created_by", sa.String),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["evaluator_id"], ["evaluators.id"], name=op.f("fk_evaluator_versions_evaluator_id")),
        sa.PrimaryKeyConstraint("evaluator_id", "version", name=op.f("pk_evaluator_versions")),
    )
    database = op.get_bind()
    for environment, pinned, created_at in database.execute(_PINNED).all():
        for each in json.loads(pinned or "[]"):
            copy = {key: each[key] for key in ("name", "kind", "version")} | {"config": json.dumps(each["config"])}
            database.execute(_RECORD, copy | {"environment": environment, "created_at": created_at})
    op.execute(_CURRENT)
