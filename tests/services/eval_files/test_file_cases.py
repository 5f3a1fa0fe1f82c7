"""A dataset follows its file, with only a batch of the file in memory at a time."""

import asyncio
import base64
import gzip
import json
import random
import tracemalloc

from models.schemas.eval_files import DatasetFile
from services.datasets.items import CHUNK
from services.eval_files.file_cases import Differences, Signs, differences, read_cases
from tests.support.stand_ins import echo


def file_of(rows):
    packed = gzip.compress("".join(json.dumps(row) + "\n" for row in rows).encode(), 1)
    return {"filename": "cases.jsonl", "content": base64.b64encode(packed).decode()}


def between(old, new):
    """A row is its id, its input and its answer."""
    signs = Signs(), Signs()
    signs[0].add(old)
    signs[1].add(new)
    return differences(*signs)


def test_rows_pair_by_all_of_them_then_by_id_then_by_input():
    old = [(None, "q", "a"), (None, "q", "b"), ("k", "r", "a"), (None, "s", "a"), (None, None, "a")]
    new = [("k", "s", "c"), (None, "q", "c"), (None, "q", "a"), (None, None, "c")]
    assert between(old, new) == Differences(edited={0: 2, 1: 1}, added={3}, removed=[3, 4])


def test_the_differences_turn_the_old_rows_into_the_new():
    seeded = random.Random(1)

    def rows():
        return [tuple(seeded.choices(["a", "b", None], k=3)) for _ in range(seeded.randrange(12))]

    for _ in range(500):
        old, new = rows(), rows()
        found = between(old, new)
        gone = [*found.removed, *found.edited.values()]
        kept = [row for at, row in enumerate(old) if at not in gone]
        written = [new[at] for at in (*found.added, *found.edited)]
        assert len(set(gone)) == len(gone)
        assert sorted(kept + written, key=repr) == sorted(new, key=repr)
        assert not set(written) & {old[at] for at in gone}


def test_a_file_of_several_batches_keeps_its_items_ids(api, serve):
    agent = {"name": "agent", "target": {"kind": "http", "url": serve(echo).url}}

    def apply(rows):
        api.post("/apply", origin="file", agent=agent, evals=[{"name": "answers", "file": file_of(rows)}])
        return {item["id"]: (item["input"], item["expected"]) for item in api.every("/datasets/cases/items")}

    rows = [{"input": f"q{number}", "expected": "a"} for number in range(1, CHUNK + 11)]
    before, last = apply(rows), len(rows)
    assert before == {number: (f"q{number}", "a") for number in range(1, last + 1)}

    rows[1]["expected"] = rows[-1]["expected"] = "b"
    after = apply([{"input": "first", "expected": "c"}, *rows[1:], {"input": "last", "expected": "c"}])
    del before[1]
    assert after == before | {
        2: ("q2", "b"),
        last: (f"q{last}", "b"),
        last + 1: ("first", "c"),
        last + 2: ("last", "c"),
    }


def test_a_large_file_is_not_held_whole():
    file = DatasetFile(**file_of({"input": f"{number} {'x' * 100_000}"} for number in range(1000)))
    tracemalloc.start()
    cases = asyncio.run(read_cases(file, None, []))
    count = sum(map(len, cases.batches()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 1000
    assert peak < 50_000_000
