"""Keep source documents, and the cases that a model proposes from them."""

import sqlalchemy as sa
from alembic import op

revision = "0033"
down_revision = "0032"


def upgrade() -> None:
    op.create_table(
        "generations",
        sa.Column("id", sa.BigInteger(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("environment_id", sa.BigInteger(), nullable=False),
        sa.Column("dataset_id", sa.BigInteger(), nullable=False),
        sa.Column("documents", sa.Text(), nullable=False),
        sa.Column("model", sa.String(), nullable=False),
        sa.Column("max_cost", sa.Float(), nullable=True),
        sa.Column("question_field", sa.String(), nullable=True),
        sa.Column("answer_field", sa.String(), nullable=True),
        sa.Column("started_by", sa.String(), nullable=False),
        sa.Column("questions", sa.Integer(), nullable=False),
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("message", sa.Text(), nullable=True),
        sa.Column("calls", sa.Integer(), nullable=False),
        sa.Column("finished", sa.Integer(), nullable=False),
        sa.Column("cost", sa.Float(), nullable=True),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], name=op.f("fk_generations_dataset_id")),
        sa.ForeignKeyConstraint(["environment_id"], ["environments.id"], name=op.f("fk_generations_environment_id")),
        sa.CheckConstraint(
            "status IN ('running', 'completed', 'cancelled', 'failed')", name=op.f("ck_generations_status")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_generations")),
    )
    op.create_index(op.f("ix_generations_dataset_id"), "generations", ["dataset_id"])
    op.create_index(op.f("ix_generations_status"), "generations", ["status"])
    op.create_table(
        "source_documents",
        sa.Column("id", sa.BigInteger(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("dataset_id", sa.BigInteger(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("characters", sa.Integer(), nullable=False),
        sa.Column("pages", sa.Integer(), nullable=True),
        sa.Column("pages_without_text", sa.Integer(), nullable=False),
        sa.Column("used_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("sections", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], name=op.f("fk_source_documents_dataset_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_source_documents")),
        sa.UniqueConstraint("dataset_id", "name", name=op.f("uq_source_documents_dataset_id_name")),
    )
    op.create_table(
        "generation_calls",
        sa.Column("id", sa.BigInteger(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("generation_id", sa.BigInteger(), nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("document_id", sa.BigInteger(), nullable=False),
        sa.Column("excerpt", sa.Integer(), nullable=False),
        sa.Column("count", sa.Integer(), nullable=False),
        sa.Column("case_id", sa.Integer(), nullable=True),
        sa.ForeignKeyConstraint(
            ["generation_id"], ["generations.id"], name=op.f("fk_generation_calls_generation_id"), ondelete="CASCADE"
        ),
        sa.CheckConstraint("kind IN ('answerable', 'unanswerable', 'check')", name=op.f("ck_generation_calls_kind")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_generation_calls")),
    )
    op.create_index(op.f("ix_generation_calls_generation_id"), "generation_calls", ["generation_id"])
    op.create_table(
        "proposed_cases",
        sa.Column("generation_id", sa.BigInteger(), nullable=False),
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("question", sa.Text(), nullable=False),
        sa.Column("answer", sa.Text(), nullable=False),
        sa.Column("answerable", sa.Boolean(), nullable=False),
        sa.Column("passage", sa.Text(), nullable=True),
        sa.Column("document_id", sa.BigInteger(), nullable=False),
        sa.Column("document", sa.String(), nullable=False),
        sa.Column("excerpt", sa.Integer(), nullable=False),
        sa.Column("page", sa.Integer(), nullable=True),
        sa.Column("heading", sa.Text(), nullable=True),
        sa.Column("reason", sa.String(), nullable=True),
        sa.Column("detail", sa.Text(), nullable=True),
        sa.Column("item_id", sa.BigInteger(), nullable=True),
        sa.ForeignKeyConstraint(
            ["generation_id"], ["generations.id"], name=op.f("fk_proposed_cases_generation_id"), ondelete="CASCADE"
        ),
        sa.CheckConstraint(
            "status IN ('checking', 'proposed', 'dropped', 'accepted', 'discarded')",
            name=op.f("ck_proposed_cases_status"),
        ),
        sa.CheckConstraint(
            "reason IN ('not_found', 'too_short', 'unsupported', 'gives_away', 'duplicate',"
            " 'answerable', 'unchecked', 'unreadable')",
            name=op.f("ck_proposed_cases_reason"),
        ),
        sa.PrimaryKeyConstraint("generation_id", "id", name=op.f("pk_proposed_cases")),
    )
