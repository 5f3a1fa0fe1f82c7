"""Drafts, versions and items."""

import json
from concurrent.futures import ThreadPoolExecutor

from tests.support.api import numbered

SCHEMA = {"type": "object", "properties": {"input": {"type": "integer"}}, "required": ["expected"]}


def exported(api, **query):
    return [json.loads(line) for line in api.send("GET", "/datasets/cases/export", params=query).text.splitlines()]


def test_a_version_never_changes_and_items_keep_their_identity(server, api):
    api.add_dataset(numbered(3))
    first = api.post("/datasets/cases/publish")
    api.patch("/datasets/cases/items/1", expected=False)
    api.delete("/datasets/cases/items/2")
    api.post("/datasets/cases/items", items=[{"input": "new", "metadata": {"topic": "x"}}])
    second = api.post("/datasets/cases/publish")

    def listed(version):
        return [
            (item["id"], repr(item["expected"]))
            for item in api.every("/datasets/cases/items", version=version, limit=2)
        ]

    assert [(each["version"], each["items"]) for each in (first, second)] == [(1, 3), (2, 3)]
    assert listed(1) == [(1, "0"), (2, "1"), (3, "2")]
    assert listed(2) == [(1, "False"), (3, "2"), (4, "None")]
    assert exported(api, version=1) == [{"input": n, "expected": n, "metadata": {}} for n in range(3)]
    assert exported(api)[-1] == {"input": "new", "expected": None, "metadata": {"topic": "x"}}
    rows = "SELECT count(*) FROM items WHERE dataset_id = (SELECT max(id) FROM datasets WHERE name = 'cases')"
    assert server.sql(rows) == [(5,)]


def test_an_unchanged_draft_makes_no_new_version(api):
    api.add_dataset(numbered(1))
    api.post("/datasets/cases/publish")
    api.patch("/datasets/cases/items/1", expected=0)

    assert api.get("/datasets/cases")["changed"] is False
    assert api.post("/datasets/cases/publish")["version"] == 1
    api.refused(404, "GET", "/datasets/cases/export?version=2")


def test_the_item_schema_guards_every_edit_and_a_refusal_stores_nothing(api):
    api.add_dataset(numbered(1), item_schema=SCHEMA)

    problem = api.refused(
        422, "POST", "/datasets/cases/items", {"items": [*numbered(1), {"input": "x", "expected": 1}]}
    )
    api.refused(422, "PATCH", "/datasets/cases/items/1", {"expected": None})
    api.refused(422, "PATCH", "/datasets/cases", {"item_schema": {"required": 5}})
    api.refused(422, "POST", "/datasets", {"name": "remote", "item_schema": {"$ref": "file:///nowhere.json"}})

    assert "integer" in problem["detail"]
    assert (exported(api), api.get("/datasets/cases")["item_schema"]) == (
        [{"input": 0, "expected": 0, "metadata": {}}],
        SCHEMA,
    )


def test_edits_at_once_lose_nothing(api):
    api.post("/datasets", name="cases")

    with ThreadPoolExecutor(8) as pool:
        added = list(pool.map(lambda item: api.post("/datasets/cases/items", items=[item])["ids"][0], numbered(24)))

    assert sorted(added) == list(range(1, 25))
    assert sorted(item["input"] for item in exported(api)) == list(range(24))
    assert api.get("/datasets/cases")["items"] == 24


def test_pages_step_over_long_gaps(api):
    api.add_dataset(numbered(12))
    for item_id in range(2, 11):
        api.delete(f"/datasets/cases/items/{item_id}")

    assert [item["id"] for item in api.every("/datasets/cases/items", limit=1)] == [1, 11, 12]
