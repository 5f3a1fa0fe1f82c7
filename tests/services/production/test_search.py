"""Finding production runs and items, and the links between them."""

import json
from datetime import UTC, datetime, timedelta

from services.production.search import RECENT
from tests.support.production import invoke, report, run
from tests.support.server import eventually

START = datetime(2026, 3, 1, tzinfo=UTC)


def at(minutes):
    return (START + timedelta(minutes=minutes)).isoformat()


def keys(api, **query):
    return [each["key"] for each in api.every("/runs", **query)]


def wait_for_index(server):
    eventually(lambda: not server.sql("SELECT 1 FROM unindexed_runs LIMIT 1"), 60)


def test_filters_give_the_same_before_and_after_indexing(api, server):
    chat = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "İadem nerede?"}]
    report(
        api,
        run(1, input=chat, user="ann", started_at=at(3), metadata={"customer": {"plan": "pro"}, "region": "eu"}),
        run(
            2, output="Refunded 50% of order A-7.", user="bo", session="s", started_at=at(1), metadata={"region": "eu"}
        ),
        run(3, error="TimeoutError: no refund in 30 s", user="ann", started_at=at(2)),
        run(4, input=" ".join(f"word{number}" for number in range(60_000)), started_at=at(2)),
    )
    wanted = [
        ({}, ["r1", "r4", "r3", "r2"]),
        ({"limit": 1}, ["r1", "r4", "r3", "r2"]),
        ({"q": "refund", "limit": 1}, ["r3", "r2"]),
        ({"q": "IADEM"}, ["r1"]),
        ({"q": "%"}, ["r2"]),
        ({"q": "word59999"}, ["r4"]),
        ({"q": "r3"}, ["r3"]),
        ({"q": "role"}, []),
        ({"q": "' & ! \\ :* \0"}, []),
        ({"q": "refund", "user": "bo"}, ["r2"]),
        ({"user": "ann"}, ["r1", "r3"]),
        ({"metadata": "region=eu"}, ["r1", "r2"]),
        ({"metadata": ["region=eu", "customer.plan=pro"]}, ["r1"]),
        ({"error": "timeout"}, ["r3"]),
        ({"error": "q3"}, []),
        ({"since": at(2), "until": at(3)}, ["r4", "r3"]),
    ]
    for _ in range(2):
        assert [(query, keys(api, **query)) for query, _ in wanted] == wanted
        wait_for_index(server)
    assert api.get("/runs")["items"][0]["question"] == "İadem nerede?"
    assert "KEY=VALUE" in api.refused(422, "GET", "/runs?metadata=region")["detail"]
    assert keys(server.new_environment(), q="refund") == []


def test_old_runs_are_found_through_the_index(api, server):
    old = [run(n, input=f"needle {n}", started_at=at(n), session="s" if n == 2 else None) for n in (1, 2, 3)]
    report(api, *old, run(4, input="needle", agent="other", started_at=at(4)))
    for first in range(0, RECENT, 1000):
        report(api, *(run(f"-{n}", started_at=at(10 + n)) for n in range(first, first + 1000)))
    wait_for_index(server)
    report(api, run(0, input="needle", started_at=at(0)))

    assert keys(api, q="needle", limit=2) == ["r4", "r3", "r2", "r1", "r0"]
    assert keys(api, q="needle", agent="agent", since=at(1)) == ["r3", "r2", "r1"]
    assert keys(api.as_role("builder"), q="needl", limit=1) == ["r4", "r3", "r1", "r0"]


def test_a_search_reveals_no_secret_and_nothing_erased(api, server, serve):
    api.add_agent(serve(lambda call: {"output": "a quokka"}).url)
    invoked = invoke(api, {"question": "wombat", "password": "hunterzwo"}, user="ann")["id"]
    # As the first release stored an invoked run.
    as_it_came = json.dumps({"question": "wombat", "password": "hunterzwo"})
    wait_for_index(server)
    server.sql("UPDATE production_runs SET input = %s WHERE id = %s", as_it_came, invoked)
    server.sql(
        "WITH run AS (SELECT * FROM production_runs WHERE id = %s), gone AS (DELETE FROM run_terms USING run "
        "WHERE run_terms.number = run.number) "
        "INSERT INTO unindexed_runs SELECT number, environment_id, started_at FROM run",
        invoked,
    )
    report(api, run(1, input="numbat", session="s", user="bo", metadata={"api_key": "sesamezwo"}))
    for _ in range(2):
        assert [each["id"] for each in api.every("/runs", q="wombat quokka", user="ann")] == [invoked]
        assert keys(api, q="hunterzwo") == keys(api, q="sesamezwo") == keys(api, metadata="api_key=sesamezwo") == []
        assert (keys(api, q="numbat"), keys(api.as_role("builder"), q="numbat")) == (["r1"], [])
        wait_for_index(server)
    assert "run_terms" in server.tables_holding("numbat")
    assert "run_terms" not in server.tables_holding("hunterzwo")

    [conversation] = api.every("/agents/agent/conversations")
    api.delete(f"/agents/agent/conversations/{conversation['id']}")

    assert (keys(api, q="numbat"), keys(api, user="bo"), list(server.tables_holding("numbat"))) == ([], [], [])


def test_items_are_searched_by_the_same_rule(api):
    items = [{"input": f"question {n}", "expected": "Çay", "metadata": {"even": n % 2 == 0}} for n in range(1, 6)]
    api.add_dataset([*items, {"input": {"text": "50% off"}}])
    api.post("/datasets/cases/publish")
    api.delete("/datasets/cases/items/2")

    def ids(**query):
        return [each["id"] for each in api.every("/datasets/cases/items", **query)]

    assert (ids(q="çay", limit=2), ids(q="question 3"), ids(q="%"), ids(q="text")) == ([1, 3, 4, 5], [3], [6], [])
    assert (ids(metadata="even=true"), ids(metadata="even=true", version=1)) == ([4], [2, 4])


def test_an_item_and_its_run_lead_to_each_other(api, serve):
    api.add_eval(serve(lambda call: {"output": "said"}).url, [{"input": "asked", "metadata": {"topic": "a"}}])
    [of_eval], [reported] = api.runs(api.run()), report(api, run(1))
    api.post("/datasets", name="more")

    copied = api.post("/datasets/more/runs", run=of_eval["id"])
    api.post("/datasets/more/runs", run=reported, metadata={})

    assert (copied["input"], copied["expected"], copied["metadata"]) == (
        "asked",
        "said",
        {"topic": "a", "run": of_eval["id"]},
    )
    link = {"dataset": "more", "item": 2, "run": reported}
    assert (api.get("/datasets/more/items/2/source"), api.every(f"/runs/{reported}/items")) == (link, [link])
    assert api.every(f"/runs/{of_eval['id']}/items")[0]["item"] == 1
    api.refused(404, "GET", "/datasets/cases/items/1/source")
    api.delete("/datasets/more/items/2")
    assert api.every(f"/runs/{reported}/items") == []


def test_a_held_out_sessions_turn_does_not_become_an_item(api):
    [turn] = report(api, run(1, session="s"))
    api.post("/datasets", name="cases")
    [conversation] = api.every("/agents/agent/conversations")
    api.post("/agents/agent/tests", name="kept", type="conversation", conversation=conversation["id"], held_out=True)

    assert "held-out" in api.refused(422, "POST", "/datasets/cases/runs", {"run": turn})["detail"]
