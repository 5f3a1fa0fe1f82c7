"""How long a database of the first release takes to migrate: `python -m benchmarks.upgrade [RUNS]`."""

import struct
import sys
import tempfile
from pathlib import Path

from benchmarks.workloads import timed
from models.jsontext import dumps
from tests.support.migrations import OldDatabase
from tests.support.server import Server

ITEMS = 10_000
LIMIT_SECONDS = 120
CONFIG = {"models": {"main": "base"}, "prompts": {}, "params": {}}
EVALUATORS = [
    {"name": "right", "kind": "reference", "version": 1, "config": {"fields": "all"}},
    {"name": "rules", "kind": "assertion", "version": 1, "config": {"checks": [{"name": "said", "op": "exists"}]}},
]
# As the first release stored them. Every tenth item fails.
CODES = [["passed", None, {"output": True, "said": True}], ["failed", None, {"output": False, "said": True}]]
ITEMS_SQL = """
    INSERT INTO items (dataset_id, id, added_in, input, expected)
    SELECT 1, n, 1, format('"Where is order %%s?"', n), format('"Order %%s is on its way."', n)
    FROM generate_series(1, %s) AS n
"""
RESULTS_SQL = """
    WITH results AS (
        SELECT experiments.id AS experiment, n, n %% 10 > 0 AS passed, (%s::text[])[1 + (n %% 10 = 0)::int] AS code
        FROM experiments, generate_series(1, %s) AS n
    ), pinned AS (
        INSERT INTO experiment_items (experiment_id, turn, item_id, added_in, pair_key, rollup)
        SELECT experiment, n - 1, n, 1, n, '[' || code || ']' FROM results
    )
    INSERT INTO runs (
        experiment_id, seq, state, attempt, claimed_at, outcome, mark, duration, input_tokens, output_tokens, cost,
        used, output, details, scores
    )
    SELECT experiment, n - 1, 'done', 1, now(), code::json ->> 0, code, random(), 100, 10, 0.01,
        '{"models":["base"],"read":null}', format('"Order %%s is on its way."', n),
        '{"usage":[{"model":"base","input_tokens":100,"output_tokens":10,"cost":0.01}]}',
        format(
            '{"right":[{"name":"output","passed":%%s,"reason":"expected order %%s to be on its way, and compared"}],'
            '"rules":[{"name":"said","passed":true,"reason":"output: expected a value, got one"}]}', passed::text, n
        )
    FROM results
"""


def fill(database: OldDatabase, experiments: int) -> None:
    """Finished experiments on one dataset, each run with two scores."""
    owned = {"environment_id": database.insert("environments", name="default")["id"]}
    agent = database.insert("agents", name="agent", live=1, **owned)
    version = database.insert(
        "agent_versions",
        agent_id=agent["id"],
        number=1,
        target={"kind": "http", "url": "http://agent.example.com"},
        capabilities=[{"name": "answer"}],
        config=CONFIG,
        tools=[],
    )
    dataset = database.insert("datasets", name="cases", revision=1, items=ITEMS, listed=True, **owned)
    owned |= {"agent_id": agent["id"], "dataset_id": dataset["id"], "capability": "answer", "repeats": 1}
    answers = database.insert("evals", name="answers", evaluators=[], listed=True, **owned)
    database.sql(ITEMS_SQL, ITEMS)
    index = b"".join(struct.pack("<4q", n, n - 1, n, n % 10 == 0) for n in range(1, ITEMS + 1))
    for number in range(experiments):
        experiment = database.insert(
            "experiments",
            id=f"exp_{number:012x}",
            kind="eval",
            eval_id=answers["id"],
            version_id=version["id"],
            config=CONFIG,
            dataset_revision=1,
            evaluators=EVALUATORS,
            score_names=["output", "said"],
            clashes=[],
            scoring={"right": "a", "rules": "b"},
            reused=[],
            items=ITEMS,
            finished=ITEMS,
            concurrency=8,
            status="completed",
            finished_at=agent["created_at"],
            summary={"runs": ITEMS, "finished": ITEMS, "items_passed": ITEMS * 9 // 10, "scores": {}},
            **owned,
        )
        rollups = [dumps([code]) for code in CODES]
        database.insert("experiment_indexes", experiment_id=experiment["id"], rollups=rollups, numbers=index)
    database.sql(RESULTS_SQL, [dumps(code) for code in CODES], ITEMS)
    database.sql("VACUUM ANALYZE")


def main(runs: int = 1_000_000) -> None:
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder) / "home") as server:
        database = OldDatabase(server, "0001")
        fill(database, max(1, runs // ITEMS))
        seconds, _ = timed(database.upgrade)
        [(kept,)] = database.sql("SELECT count(*) FROM runs")
        print(f"{kept:,} runs with two scores each migrated in {seconds:.1f} s; the limit is {LIMIT_SECONDS} s.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
