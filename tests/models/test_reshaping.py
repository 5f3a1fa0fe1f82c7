"""The migrations that gave scores a table, split experiments, and moved meaning out of names and keys."""

import json

import psycopg
import pytest
from sqlalchemy import create_engine
from sqlmodel import SQLModel

from models.discovery import modules_in

AWKWARD = 'NUL \x00, half \ud83d, "quotes", a \\u0000 and é\n\\'


class Home:
    """An old database with an environment, an agent and its version, a dataset and an eval."""

    def __init__(self, database):
        self.database = database
        self.environment = database.insert("environments", name="default")["id"]
        self.agent = self.add("agents", name="agent")
        self.version = database.insert("agent_versions", agent_id=self.agent)["id"]
        self.dataset = self.add("datasets", name="cases", listed=True)
        self.eval = self.add("evals", name="answers", agent_id=self.agent, dataset_id=self.dataset, listed=True)

    def add(self, table, **columns):
        return self.database.insert(table, environment_id=self.environment, **columns)["id"]

    def experiment(self, name="exp_1", **columns):
        usual = {"agent_id": self.agent, "version_id": self.version, "dataset_id": self.dataset, "eval_id": self.eval}
        usual |= {"id": name, "kind": "eval", "status": "completed", "evaluators": [], "scoring": {}}
        return self.add("experiments", **usual | columns)

    def read(self, table, *columns):
        return [tuple(row[column] for column in columns) for row in self.database.rows(table)]


@pytest.fixture
def home(old_database):
    return Home(old_database("0009"))


def test_encrypted_values_are_found_under_their_new_names(home):
    draft = {"values": {"params.x": {"sealed_headers": 1}}, "sealed_headers": "cipher"}
    home.add("agents", name="drafted", draft=draft)
    models = [{"name": "sealed_credentials", "sealed_credentials": "key"}]
    home.add("snapshots", version_id=home.version, models=models, test_ids=[], test_names={})
    home.add("models", name="judge", sealed_credentials="secret")
    home.database.upgrade()
    assert home.database.rows("agents", "draft") == [None, {"values": draft["values"], "encrypted_headers": "cipher"}]
    assert home.database.rows("snapshots", "models") == [
        [{"name": "sealed_credentials", "encrypted_credentials": "key"}]
    ]
    assert home.read("models", "encrypted_credentials") == [("secret",)]


def test_each_score_becomes_a_row_with_its_text_and_its_place(home):
    evaluators = [{"name": "tëst", "version": 3, "config": {"x": AWKWARD}}, {"name": "a", "version": 0}]
    home.experiment(evaluators=[*evaluators, {"name": "idle", "version": 1}])
    scores = {
        "tëst": [
            {"name": AWKWARD, "passed": False, "reason": AWKWARD, "value": 0.1},
            {"name": "b", "passed": None, "reason": "", "broke": True},
        ],
        "idle": [],
        "a": [{"name": "b", "passed": True, "reason": "Fine."}],
    }
    home.database.insert("runs", experiment_id="exp_1", seq=4, state="done", scores=scores, mark="code")
    home.database.insert("runs", experiment_id="exp_1", seq=5, state="pending")
    home.database.upgrade()

    text = json.dumps(AWKWARD)
    assert home.read("scores", "evaluator", "evaluator_version", "name", "passed", "value", "reason", "broke") == [
        ("tëst", 3, text, False, 0.1, text, False),
        ("tëst", 3, '"b"', None, None, '""', True),
        ("a", 0, '"b"', True, None, '"Fine."', False),
    ]
    assert set(home.read("scores", "run_id", "experiment_id", "source")) == {("exp_1-run-5", "exp_1", "evaluator")}
    assert home.read("runs", "result_code") == [("code",), (None,)]
    assert home.database.insert("scores", run_id="exp_1-run-5", source="end_user")["number"] == 4


def test_traces_checkpoints_and_memory_name_their_owners(home):
    home.add("production_runs", id="run_1", source="trace", key="a", status="completed")
    home.add("production_runs", id="run_2", source="reported", key="b", status="completed")
    for trace in "ab":
        home.add("traces", id=trace, patience=30)
    for run in ("exp_1-run-2", "run_1"):
        home.database.insert("checkpoints", run_id=run)
    home.database.insert("memory", owner="agent 7", key="k")
    home.database.insert("memory", owner="exp_1-run-2 3", experiment_id="exp_1", key="k")
    home.database.upgrade()
    assert home.read("traces", "run_id", "attempt", "quiet_seconds") == [("run_1", 0, 30), (None, None, 30)]
    assert home.read("checkpoints", "experiment_id") == [("exp_1",), (None,)]
    assert home.read("memory", "agent_id", "run_id", "attempt") == [(7, None, None), (None, "exp_1-run-2", 3)]


def test_an_experiment_keeps_how_far_it_is(home):
    counts = {"finished": 5, "frontier": 4, "calls": 6, "call_seconds": 1.5, "spent": 0.25, "unpriced": 1}
    ended = {"status": "completed", "verdict": "worse", "barred": True, "summary": "{}", "baseline_id": "exp_0"}
    home.experiment("exp_1", status="running", stop_reason="max_cost", **counts)
    home.experiment("exp_2", **ended)
    home.database.upgrade()
    running, completed = home.database.rows("experiment_progress")
    assert running.items() >= (counts | {"status": "running", "stop_reason": "max_cost"}).items()
    assert completed.items() >= ended.items()


def test_names_and_keys_become_columns(home):
    for name in (f"tests/{home.agent}", "fill/exp_1", "trial/exp_2", "branches/acme/repo:a/b.yaml/cases"):
        home.add("datasets", name=name, listed=False)
    place = {"agent_id": home.agent, "dataset_id": home.dataset}
    home.add("evals", name=f"answers (removed {home.eval + 1})", listed=False, **place)
    for code in ("image my image", "url http://127.0.0.1:1"):
        home.database.insert("endpoints", code=code)
    for judge in ("evaluator my tone", f"checks {home.agent}"):
        home.add("marks", judge=judge, experiment_id=home.experiment(judge))
    home.database.upgrade()
    assert home.read("datasets", "purpose", "name", "origin", "agent_id") == [
        ("user", "cases", None, None),
        ("tests", "", None, home.agent),
        ("fill", "", None, None),
        ("trial", "", None, None),
        ("branch_cases", "cases", "acme/repo:a/b.yaml", None),
    ]
    assert home.read("evals", "name", "former_names", "deleted") == [
        ("answers", [], False),
        (f"answers (removed {home.eval + 1})", ["answers"], True),
    ]
    assert home.read("endpoints", "image", "code_url") == [("my image", None), (None, "http://127.0.0.1:1")]
    assert home.read("scores", "source", "experiment_id") == [
        ("person", f"checks {home.agent}"),
        ("person", "evaluator my tone"),
    ]


def test_a_branchs_tests_get_a_dataset_and_keep_their_ids(home):
    tests, own, gone = home.add("datasets", name=f"tests/{home.agent}", listed=False), 2**30 + 5, 2**30 + 9
    names = {own: AWKWARD, gone: f"Removed test {gone}"}
    of_agent = {"version_id": home.version, "test_names": {}}
    home.add("snapshots", **of_agent, digest="main", test_ids=[1], test_revision=1)
    branch = {"branch": "fix", "test_ids": [1, own, gone], "test_revision": -2, "test_names": names}
    home.add("snapshots", **of_agent | branch, digest="branch")
    home.add("snapshots", **of_agent, digest="no tests", branch="fix", test_ids=[], test_revision=-3)
    home.database.insert("items", dataset_id=tests, id=1, added_in=1, input="main")
    for test in (1, own, gone):
        home.database.insert("items", dataset_id=tests, id=test, added_in=-2, removed_in=-1, input="branch")
    home.experiment(kind="tests", eval_id=None, branch="fix", dataset_id=tests, dataset_revision=-2)
    home.database.insert("experiment_items", experiment_id="exp_1", item_id=own, added_in=-2)
    home.database.upgrade()

    *_, new = home.read("datasets", "id", "purpose", "agent_id", "revision", "items")
    assert new[1:] == ("branch_tests", home.agent, 1, 3)
    assert home.read("snapshots", "test_dataset_id", "test_revision") == [(tests, 1), (new[0], 1), (None, 0)]
    assert home.read("items", "dataset_id", "id", "added_in", "removed_in", "input") == [
        (tests, 1, 1, None, "main"),
        *((new[0], test, 1, None, "branch") for test in (1, own, gone)),
    ]
    assert home.read("experiments", "dataset_id", "dataset_revision") == [(new[0], 1)]
    assert home.read("experiment_items", "item_id", "added_in") == [(own, 1)]
    assert home.read("agent_tests", "id", "name", "removed", "branch_only") == [
        (own, json.dumps(AWKWARD), False, True),
        (gone, '""', True, True),
    ]


def test_the_migrations_make_the_check_constraints_that_the_tables_declare(home):
    """Alembic does not compare these."""
    home.experiment()
    home.database.upgrade()
    home.database.sql("CREATE SCHEMA declared")
    modules_in("models.tables")
    url = home.database.url
    engine = create_engine(
        "postgresql+psycopg://", creator=lambda: psycopg.connect(url, options="-c search_path=declared")
    )
    SQLModel.metadata.create_all(engine)
    engine.dispose()
    query = """
        SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint
        WHERE contype = 'c' AND connamespace = %s::regnamespace
    """
    assert dict(home.database.sql(query, "public")) == dict(home.database.sql(query, "declared"))
    for change in ("experiment_progress SET status = 'paused'", "experiments SET kind = 'fill'"):
        with pytest.raises(psycopg.errors.CheckViolation):
            home.database.sql(f"UPDATE {change}")


def test_evaluators_old_versions_are_recovered_from_experiments(home):
    home.add("evaluators", name="tone", kind="reference", version=3, config={"fields": ["c"]})
    for number, (name, version) in enumerate([("tone", 1), ("tone", 1), ("tone", 0), ("other", 2)]):
        pinned = {"name": name, "kind": "reference", "version": version, "config": {"fields": [AWKWARD]}}
        home.experiment(f"exp_{number}", evaluators=[pinned])
    home.database.upgrade()
    assert [row["version"] for row in home.database.rows("evaluator_versions")] == [1, 3]
    assert home.database.rows("evaluator_versions", "config") == [{"fields": [AWKWARD]}, {"fields": ["c"]}]


def test_marks_become_labels_with_their_ids_and_their_makers(home):
    home.experiment(clashes=["good"])
    token = home.add("tokens", name="ann", role="member", digest="1")
    for digest in "23":
        home.add("tokens", name="ci", role="member", digest=digest)
    columns = ("marked_by", "criterion", "version", "passed", "is_right")
    marks = [("ann", "good", 1, True, True), ("ci", "a@b@0a1b2c", 0, True, False), ("gone", "kind", 1, False, False)]
    ids = [
        home.add("marks", judge="evaluator tone", experiment_id="exp_1", seq=2, **dict(zip(columns, mark, strict=True)))
        for mark in marks
    ]
    home.database.upgrade()
    assert home.read("scores", "id", "run_id", "given_by", "token_id", "name", "passed") == [
        (ids[0], "exp_1-run-3", "ann", token, '"tone.good"', True),
        (ids[1], "exp_1-run-3", "ci", None, '"a@b"', False),
        (ids[2], "exp_1-run-3", "gone", None, '"kind"', True),
    ]
    assert home.database.sql("SELECT nextval('score_ids')") == [(ids[2] + 1,)]
