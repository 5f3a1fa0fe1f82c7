"""Put in columns what was packed into names, keys and negative revisions.

A dataset says what it is for. A branch's tests become a dataset of their own, and those that only branches have get
rows among the agent's tests, under the ids that they had.
"""

import json

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

_DATASETS = [
    """
    UPDATE datasets SET purpose = 'tests', agent_id = CAST(substr(name, 7) AS bigint), name = ''
    WHERE NOT listed AND starts_with(name, 'tests/')
    """,
    "UPDATE datasets SET purpose = split_part(name, '/', 1), name = '' WHERE NOT listed AND name ~ '^(fill|trial)/'",
    """
    UPDATE datasets SET purpose = 'branch_cases', origin = substring(name FROM '^branches/(.*)/'),
        name = substring(name FROM '[^/]*$')
    WHERE NOT listed AND starts_with(name, 'branches/')
    """,
]
# A branch's tests were the revision of the agent's tests whose number was minus the snapshot's id.
_BRANCH_TESTS = [
    """
    UPDATE snapshots SET test_dataset_id = nextval(pg_get_serial_sequence('datasets', 'id'))
    WHERE test_revision < 0 AND test_ids <> '[]'
    """,
    """
    INSERT INTO datasets (id, created_at, environment_id, name, purpose, agent_id, revision, items, last_item_id)
    SELECT test_dataset_id, snapshots.created_at, environment_id, '', 'branch_tests', agent_id, 1, ids.count, ids.last
    FROM snapshots JOIN agent_versions version ON version.id = version_id, LATERAL (
        SELECT count(*), max(CAST(value AS bigint)) AS last FROM json_array_elements_text(CAST(test_ids AS json))
    ) ids
    WHERE test_dataset_id IS NOT NULL
    """,
    """
    UPDATE items SET dataset_id = test_dataset_id, added_in = 1, removed_in = NULL FROM snapshots
    WHERE added_in < 0 AND added_in = test_revision AND dataset_id IN (SELECT id FROM datasets WHERE purpose = 'tests')
    """,
    """
    UPDATE experiment_items SET added_in = 1
    WHERE experiment_id IN (SELECT id FROM experiments WHERE dataset_revision < 0)
    """,
    """
    UPDATE experiments SET dataset_id = test_dataset_id, dataset_revision = 1 FROM snapshots
    WHERE dataset_revision < 0 AND dataset_revision = test_revision
    """,
    "UPDATE snapshots SET test_revision = CAST(test_dataset_id IS NOT NULL AS int) WHERE test_revision < 0",
    """
    UPDATE snapshots SET test_dataset_id = tests.id FROM agent_versions version, datasets tests
    WHERE branch IS NULL AND test_ids <> '[]' AND version.id = version_id
        AND tests.agent_id = version.agent_id AND tests.purpose = 'tests'
    """,
]
_TEST_NAMES = """
    SELECT agent_id, snapshots.created_at, test_names
    FROM snapshots JOIN agent_versions version ON version.id = version_id WHERE test_names <> '{}'
"""
# A test that was removed and then applied again had one id throughout, and still goes by its name.
_ADD_TEST = """
    INSERT INTO agent_tests (agent_id, id, created_at, name, held_out, last_check, removed, branch_only)
    VALUES (:agent, :id, :created_at, :name, false, 0, :removed, true)
    ON CONFLICT (agent_id, id) DO UPDATE SET name = excluded.name, removed = false WHERE NOT excluded.removed
"""


def upgrade() -> None:
    _give_datasets_a_purpose()
    _move_branch_tests()
    _restore_eval_names()
    _split_endpoint_codes()
    _split_judge_keys()


def _give_datasets_a_purpose() -> None:
    op.drop_constraint("uq_datasets_environment_id_name", "datasets")
    op.add_column("datasets", sa.Column("purpose", sa.String(), server_default="user", nullable=False))
    op.alter_column("datasets", "purpose", server_default=None)
    op.add_column("datasets", sa.Column("agent_id", sa.BigInteger(), nullable=True))
    op.create_foreign_key(op.f("fk_datasets_agent_id"), "datasets", "agents", ["agent_id"], ["id"])
    for statement in _DATASETS:
        op.execute(statement)
    op.drop_column("datasets", "listed")
    for purpose, columns in (
        ("user", ["environment_id", "name"]),
        ("tests", ["agent_id"]),
        ("branch_cases", ["environment_id", "origin", "name"]),
    ):
        name = op.f(f"ix_datasets_{'_'.join(columns)}")
        op.create_index(name, "datasets", columns, unique=True, postgresql_where=f"purpose = '{purpose}'")


def _move_branch_tests() -> None:
    op.add_column("snapshots", sa.Column("test_dataset_id", sa.BigInteger(), nullable=True))
    for statement in _BRANCH_TESTS:
        op.execute(statement)
    op.create_foreign_key(op.f("fk_snapshots_test_dataset_id"), "snapshots", "datasets", ["test_dataset_id"], ["id"])
    op.add_column("agent_tests", sa.Column("branch_only", sa.Boolean(), server_default="false", nullable=False))
    connection = op.get_bind()
    for snapshot in connection.execute(sa.text(_TEST_NAMES)).all():
        for test_id, name in json.loads(snapshot.test_names).items():
            removed = name == f"Removed test {test_id}"
            test = {"id": int(test_id), "name": json.dumps("" if removed else name), "removed": removed}
            connection.execute(
                sa.text(_ADD_TEST), {"agent": snapshot.agent_id, "created_at": snapshot.created_at, **test}
            )
    op.drop_column("snapshots", "test_names")


def _restore_eval_names() -> None:
    op.drop_constraint("uq_evals_environment_id_name", "evals")
    op.execute("UPDATE evals SET name = replace(name, ' (removed ' || id || ')', '') WHERE NOT listed")
    columns = ["environment_id", "name"]
    op.create_index(op.f("ix_evals_environment_id_name"), "evals", columns, unique=True, postgresql_where="listed")


def _split_endpoint_codes() -> None:
    op.add_column("endpoints", sa.Column("image", sa.String(), nullable=True))
    op.add_column("endpoints", sa.Column("code_url", sa.String(), nullable=True))
    op.execute("UPDATE endpoints SET image = substr(code, 7) WHERE starts_with(code, 'image ')")
    op.execute("UPDATE endpoints SET code_url = substr(code, 5) WHERE starts_with(code, 'url ')")
    op.drop_column("endpoints", "code")


def _split_judge_keys() -> None:
    op.add_column("annotations", sa.Column("evaluator", sa.String(), nullable=True))
    op.add_column("annotations", sa.Column("agent_id", sa.BigInteger(), nullable=True))
    op.execute("UPDATE annotations SET evaluator = substr(judge, 11) WHERE starts_with(judge, 'evaluator ')")
    op.execute("UPDATE annotations SET agent_id = CAST(substr(judge, 8) AS bigint) WHERE starts_with(judge, 'checks ')")
    op.drop_column("annotations", "judge")
    op.create_foreign_key(op.f("fk_annotations_agent_id"), "annotations", "agents", ["agent_id"], ["id"])
    score = ["case_key", "criterion", "version", "passed"]
    op.create_unique_constraint("uq_annotations_of_evaluator", "annotations", ["environment_id", "evaluator", *score])
    op.create_unique_constraint("uq_annotations_of_checks", "annotations", ["agent_id", *score])
