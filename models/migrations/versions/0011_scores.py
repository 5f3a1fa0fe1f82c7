"""Move scores out of each run's JSON into a table that serves experiments' runs and production's alike."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

# Postgres refuses to decode NUL and lone surrogates. With each escape escaped once more, it decodes a string to the
# text between its quotes, which is how the new columns hold it. Stored JSON has no control characters of its own.
_ESCAPED = r"""
    replace(replace(replace(replace(replace(run.scores, '\\', chr(1)), '\"', chr(2)), '\', '\\'),
        chr(1), '\\\\'), chr(2), '\\\"')
"""
_MOVE = f"""
    INSERT INTO scores (run_id, number, experiment_id, created_at, source, evaluator, evaluator_version,
        name, passed, value, label, reason, broke)
    SELECT run.experiment_id || '-run-' || (run.seq + 1), score.number, run.experiment_id,
        coalesce(run.claimed_at, experiment.created_at), 'evaluator', score.evaluator, version.number,
        '"' || score.name || '"', score.passed, score.value, '"' || score.label || '"', '"' || score.reason || '"',
        coalesce(score.broke, false)
    FROM runs run
    JOIN experiments experiment ON experiment.id = run.experiment_id
    CROSS JOIN LATERAL (
        SELECT row_number() OVER () AS number, CAST('"' || given.key || '"' AS json) #>> '{{}}' AS evaluator, fields.*
        FROM json_each(CAST({_ESCAPED} AS json)) given,
            json_to_recordset(given.value) AS fields (
                name text, passed boolean, value float8, label text, reason text, broke boolean
            )
    ) score
    LEFT JOIN evaluator_versions version
        ON version.experiment_id = run.experiment_id AND version.evaluator = score.evaluator
    WHERE run.scores IS NOT NULL
"""
_GIVER = """
    CASE source WHEN 'evaluator' THEN evaluator IS NOT NULL AND num_nonnulls(account_id, token_id, end_user) = 0
    WHEN 'person' THEN num_nonnulls(account_id, token_id) > 0 AND num_nonnulls(evaluator, end_user) = 0
    ELSE num_nonnulls(evaluator, account_id, token_id) = 0 END
"""


def upgrade() -> None:
    op.create_table(
        "scores",
        sa.Column("run_id", sa.String(), nullable=False),
        sa.Column("number", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("experiment_id", sa.String(), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.func.now(), nullable=False),
        sa.Column("source", sa.String(), nullable=False),
        sa.Column("evaluator", sa.String(), nullable=True),
        sa.Column("evaluator_version", sa.Integer(), nullable=True),
        sa.Column("account_id", sa.BigInteger(), nullable=True),
        sa.Column("token_id", sa.BigInteger(), nullable=True),
        sa.Column("end_user", sa.String(), nullable=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("passed", sa.Boolean(), nullable=True),
        sa.Column("value", sa.Float(), nullable=True),
        sa.Column("label", sa.Text(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("broke", sa.Boolean(), nullable=False),
        sa.Column("other_run_id", sa.String(), nullable=True),
        sa.CheckConstraint("source IN ('evaluator', 'person', 'end_user')", name=op.f("ck_scores_source")),
        sa.CheckConstraint(_GIVER, name=op.f("ck_scores_giver")),
    )
    _list_evaluator_versions(op.get_bind())
    op.execute(_MOVE)
    op.execute("SELECT setval(pg_get_serial_sequence('scores', 'number'), coalesce(max(number), 1)) FROM scores")
    # Indexes are built far faster than they are kept up row by row.
    op.create_primary_key(op.f("pk_scores"), "scores", ["run_id", "number"])
    op.create_index(op.f("ix_scores_experiment_id_evaluator"), "scores", ["experiment_id", "evaluator"])
    op.drop_column("runs", "scores")
    op.execute("DROP TABLE evaluator_versions")
    op.execute("ANALYZE scores")


def _list_evaluator_versions(connection: sa.Connection) -> None:
    """Read here and not in SQL, since an evaluator's config can hold NUL."""
    experiments = connection.execute(sa.text("SELECT id, evaluators FROM experiments").execution_options(yield_per=500))
    versions = [
        {"experiment_id": experiment.id, "evaluator": evaluator["name"], "number": evaluator.get("version")}
        for experiment in experiments
        for evaluator in json.loads(experiment.evaluators)
    ]
    query = """
        CREATE TEMPORARY TABLE evaluator_versions AS SELECT * FROM json_to_recordset(CAST(:versions AS json))
            AS given (experiment_id text, evaluator text, number int)
    """
    connection.execute(sa.text(query), {"versions": json.dumps(versions)})
    connection.execute(sa.text("ANALYZE evaluator_versions"))
