"""Keep people's labels and end users' feedback among the scores, move the marks there, and add labelling queues."""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

from scoring.templates import meaning
from scoring.values import digest

revision = "0028"
down_revision = "0027"

_GIVER = """
    CASE source WHEN 'evaluator' THEN evaluator IS NOT NULL
        AND num_nonnulls(account_id, token_id, end_user, given_by, id) = 0
    WHEN 'person' THEN num_nonnulls(account_id, token_id, given_by) > 0 AND num_nonnulls(evaluator, end_user) = 0
    ELSE num_nonnulls(evaluator, account_id, token_id) = 0 END
"""
_MARKS = """
    SELECT mark.*, mark.experiment_id || '-run-' || (mark.seq + 1) AS run_id, e.clashes, e.evaluators, item.expected
    FROM annotations mark JOIN experiments e ON e.id = mark.experiment_id
    LEFT JOIN experiment_items ei ON ei.experiment_id = e.id AND ei.position = mark.seq / greatest(e.repeats, 1)
    LEFT JOIN items item ON mark.agent_id IS NOT NULL
        AND item.dataset_id = e.dataset_id AND item.id = ei.item_id AND item.added_in = ei.added_in
    ORDER BY mark.id
"""
_LABEL = """
    INSERT INTO scores (id, environment_id, run_id, experiment_id, created_at, source, given_by,
        name, passed, reason, broke, sampled, case_key)
    VALUES (:id, :environment_id, :run_id, :experiment_id, :created_at, 'person', :marked_by,
        :name, :should_pass, '""', false, :sampled, :case_key)
"""
# A mark knew only its maker's name. It is theirs if no other person or token of the environment has that name.
_OWNERS = """
    UPDATE scores SET account_id = one.account_id, token_id = one.token_id FROM (
        SELECT environment_id, name, max(account_id) AS account_id, max(token_id) AS token_id FROM (
            SELECT environment_id, name, NULL AS account_id, id AS token_id FROM tokens UNION ALL
            SELECT environment_id, name, account_id, NULL FROM memberships JOIN accounts ON accounts.id = account_id
        ) everyone GROUP BY environment_id, name HAVING count(*) = 1
    ) one WHERE scores.id IS NOT NULL AND scores.environment_id = one.environment_id AND scores.given_by = one.name
"""


def upgrade() -> None:
    _widen_scores()
    _move_marks()
    _add_queues()
    _add_feedback()


def _widen_scores() -> None:
    for name in ("id", "environment_id", "queue_id"):
        op.add_column("scores", sa.Column(name, sa.BigInteger(), nullable=True))
    for name, kind in (("given_by", sa.String()), ("case_key", sa.String()), ("expected", sa.Text())):
        op.add_column("scores", sa.Column(name, kind, nullable=True))
    for name in ("sampled", "settles"):
        op.add_column("scores", sa.Column(name, sa.Boolean(), server_default="false", nullable=False))
    op.execute(f"ALTER TABLE scores DROP CONSTRAINT ck_scores_giver, ADD CONSTRAINT ck_scores_giver CHECK ({_GIVER})")
    for *others, rare in (("environment_id", "source", "id"), ("case_key",), ("queue_id",)):
        columns = [*others, rare]
        where = sa.text(f"{rare} IS NOT NULL")
        op.create_index(op.f(f"ix_scores_{'_'.join(columns)}"), "scores", columns, postgresql_where=where)


def _move_marks() -> None:
    connection = op.get_bind()
    for mark in connection.execute(sa.text(_MARKS)).mappings().all():
        name = _name_of_check(mark) if mark["evaluator"] is None else _name_of_criterion(mark)
        label = {"name": json.dumps(name), "should_pass": mark["passed"] == mark["is_right"]}
        connection.execute(sa.text(_LABEL), {**mark, **label})
    op.execute(_OWNERS)
    op.execute("ALTER SEQUENCE annotations_id_seq OWNED BY NONE")
    op.execute("ALTER SEQUENCE annotations_id_seq RENAME TO score_ids")
    op.drop_table("annotations")


def _name_of_criterion(mark: Any) -> str:
    """The name that the run shows the marked score under. A branch's criterion ended in a hash of its config."""
    name: str = mark["criterion"] if mark["version"] else mark["criterion"].rpartition("@")[0]
    namesakes = sa.text("SELECT count(*) FROM scores WHERE run_id = :run AND name = :name AND source = 'evaluator'")
    count = op.get_bind().execute(namesakes, {"run": mark["run_id"], "name": json.dumps(name)}).scalar_one()
    return f"{mark['evaluator']}.{name}" if count > 1 or name in json.loads(mark["clashes"] or "[]") else name


def _name_of_check(mark: Any) -> str:
    """The id of the test's check that was marked. Its criterion was a hash of its model and its rubric."""
    models = {name: model for each in json.loads(mark["evaluators"]) for name, model in each.get("models", {}).items()}
    checks = [
        check["id"]
        for check in json.loads(mark["expected"] or "{}").get("checks", [])
        if check["op"] == "ai_judge"
        and mark["criterion"] == f"check-{digest([models.get(check['model']), meaning(check['rubric'])])[:8]}"
    ]
    alike = sa.text("SELECT name FROM scores WHERE run_id = :run AND source = 'evaluator' AND passed = :passed")
    names = op.get_bind().execute(alike, {"run": mark["run_id"], "passed": mark["passed"]}).scalars()
    return str(next((name for name in map(json.loads, names) if name in checks), mark["criterion"]))


def _add_queues() -> None:
    op.create_table(
        "label_queues",
        sa.Column("id", sa.BigInteger(), primary_key=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("environment_id", sa.BigInteger(), sa.ForeignKey("environments.id"), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("created_by", sa.String(), nullable=False),
        sa.Column("instructions", sa.Text(), nullable=False),
        sa.Column("rubric", sa.Text(), nullable=False),
        sa.Column("labels_per_run", sa.Integer(), nullable=False),
        sa.Column("agent_id", sa.BigInteger(), sa.ForeignKey("agents.id"), nullable=False),
        sa.Column("experiment_id", sa.String(), sa.ForeignKey("experiments.id"), nullable=True, index=True),
        sa.Column("monitor_id", sa.BigInteger(), nullable=True),
        sa.Column("last_number", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("filter", sa.Text(), nullable=False),
        sa.Column("seed", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("runs", sa.Integer(), nullable=False),
        sa.Column("drawn_from", sa.BigInteger(), server_default="0", nullable=False),
        sa.UniqueConstraint("environment_id", "name"),
    )
    op.create_table("drawn_runs", *_place_in_queue(), sa.Column("run_id", sa.String(), nullable=False))
    op.create_table(
        "label_claims",
        *_place_in_queue(),
        sa.Column("person", sa.String(), primary_key=True),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=True),
    )


def _place_in_queue() -> list[sa.Column[int]]:
    return [
        sa.Column("queue_id", sa.BigInteger(), sa.ForeignKey("label_queues.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("position", sa.Integer(), primary_key=True),
    ]


def _add_feedback() -> None:
    op.create_table(
        "early_feedback",
        sa.Column("id", sa.BigInteger(), primary_key=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("environment_id", sa.BigInteger(), sa.ForeignKey("environments.id"), nullable=False),
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("content", sa.Text(), nullable=False),
    )
    op.create_index(op.f("ix_early_feedback_environment_id_key"), "early_feedback", ["environment_id", "key"])
    op.add_column("collect_rules", sa.Column("score", sa.Text(), nullable=True))
    op.add_column("collect_rules", sa.Column("below", sa.Float(), nullable=True))
    op.execute("""
        ALTER TABLE collect_rules DROP CONSTRAINT ck_collect_rules_when, ADD CONSTRAINT ck_collect_rules_when
        CHECK ("when" IN ('decided', 'edited', 'low_score', 'bad_feedback'))
    """)
