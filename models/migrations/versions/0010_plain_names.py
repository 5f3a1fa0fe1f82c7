"""Name tables and columns in the field's words: item results, result codes, positions, annotations, encrypted."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

_COLUMNS = [
    ("checkpoints", "sealed", "encrypted"),
    ("endpoints", "sealed_headers", "encrypted_headers"),
    ("experiment_indexes", "rollups", "item_results"),
    ("experiment_items", "rollup", "item_result"),
    ("experiment_items", "turn", "position"),
    ("holds", "sealed_item", "encrypted_item"),
    ("models", "sealed_credentials", "encrypted_credentials"),
    ("relay_calls", "sealed_reply", "encrypted_reply"),
    ("relay_calls", "sealed_request", "encrypted_request"),
    ("relay_receipts", "sealed_answer", "encrypted_answer"),
    ("runs", "mark", "result_code"),
    ("tool_calls", "sealed_answer", "encrypted_answer"),
    ("tool_headers", "sealed", "encrypted"),
    ("traces", "patience", "quiet_seconds"),
    ("webhooks", "sealed_secret", "encrypted_secret"),
]
_CONSTRAINTS = {
    "pk_marks": "pk_annotations",
    "fk_marks_environment_id": "fk_annotations_environment_id",
    "fk_marks_experiment_id": "fk_annotations_experiment_id",
    "uq_marks_environment_id_judge_case_key_criterion_version_passed": "uq_annotations_score",
}


def upgrade() -> None:
    for table, old, new in _COLUMNS:
        op.alter_column(table, old, new_column_name=new)
    op.rename_table("marks", "annotations")
    for old, new in _CONSTRAINTS.items():
        op.execute(f"ALTER TABLE annotations RENAME CONSTRAINT {old} TO {new}")
    op.execute("ALTER INDEX ix_marks_experiment_id RENAME TO ix_annotations_experiment_id")
    op.execute("ALTER SEQUENCE marks_id_seq RENAME TO annotations_id_seq")
    # A model's columns hold only text and numbers, so this is the key wherever it is found.
    op.execute(
        """UPDATE snapshots SET models = replace(models, '"sealed_credentials"\\:', '"encrypted_credentials"\\:')"""
    )
    _rename_in_drafts(op.get_bind())


def _rename_in_drafts(connection: sa.Connection) -> None:
    for agent in connection.execute(sa.text("SELECT id, draft FROM agents WHERE draft IS NOT NULL")).all():
        draft = json.loads(agent.draft)
        draft["encrypted_headers"] = draft.pop("sealed_headers", None)
        values = {"id": agent.id, "draft": json.dumps(draft, separators=(",", ":"))}
        connection.execute(sa.text("UPDATE agents SET draft = :draft WHERE id = :id"), values)
