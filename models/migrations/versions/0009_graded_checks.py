"""The evaluator of a test run's judged checks gets a kind of its own. It was an `ai_judge` without a config."""

import hashlib
import json

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

FINGERPRINT = hashlib.blake2b(b'["graded_checks"]', digest_size=16).hexdigest()


def upgrade() -> None:
    db = op.get_bind()
    for row in db.execute(sa.text("SELECT id, evaluators, scoring FROM experiments WHERE kind = 'tests'")).all():
        evaluators, scoring = json.loads(row.evaluators), json.loads(row.scoring)
        for pinned in (each for each in evaluators if each["kind"] == "ai_judge"):
            pinned.update(kind="graded_checks", config={"models": list(pinned.get("models", {}))})
            scoring[pinned["name"]] = FINGERPRINT
            values = {"evaluators": _stored(evaluators), "scoring": _stored(scoring), "id": row.id}
            query = "UPDATE experiments SET evaluators = :evaluators, scoring = :scoring WHERE id = :id"
            db.execute(sa.text(query), values)


def _stored(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))
