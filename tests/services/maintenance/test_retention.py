"""What becomes of snapshots, branches, fills and trials."""

import asyncio
import threading
import uuid

from aiohttp import web

from activities import contracts
from tests.support.judges import judged_eval, mark_all, try_config
from tests.support.projects import expects_word, greeter, write_file
from tests.support.stand_ins import chat_reply

MARKER = "only on a branch"


def own_test(word=MARKER):
    return expects_word(word, "hello") | {"says": [word]}


def test_a_branchs_own_test_can_be_erased_and_run_again(project, api, serve, server):
    write_file(project, serve(greeter).url, tests=[own_test()])
    tested = project.json("run", "--branch", "fix")["evals"][1]

    api.delete(f"/agents/a/tests/{tested['tests'][0]['test_id']}")

    assert server.tables_holding(MARKER) == []
    [left] = api.get(f"/agents/a/test-runs/{tested['id']}")["tests"]
    assert (left["name"], left["result"]) == (f"Removed test {left['test_id']}", "passed")
    project.call("run", "--branch", "fix")


def test_removing_a_merged_test_erases_it_on_its_branch_too(project, serve, server):
    url, merged, other = serve(greeter).url, "merged and dropped", "never merged"
    write_file(project, url, tests=[own_test(merged), own_test(other)]).call("run", "--branch", "fix")
    write_file(project, url, tests=[own_test(merged)]).call("run")

    write_file(project, url).call("run")

    assert server.tables_holding(merged) == []
    assert "runs" in server.tables_holding(other)


def purge(server, api, days):
    """As if that many days had passed in this environment."""
    own = "environment_id = (SELECT id FROM environments WHERE name = %s)"
    for table, column, where in (
        ("snapshots", "applied_at", own),
        ("experiment_progress", "finished_at", f"experiment_id IN (SELECT id FROM experiments WHERE {own})"),
    ):
        query = f"UPDATE {table} SET {column} = {column} - make_interval(days => %s) WHERE {where}"
        server.sql(query, days, api.get("/me")["environment"])
    place = {"id": str(uuid.uuid4()), "task_queue": contracts.ENGINE_QUEUE}
    server.temporal(lambda client: client.execute_workflow(contracts.PURGE_WORKFLOW, **place))


def snapshots(server, api):
    query = "SELECT s.id, s.models FROM snapshots s JOIN environments e ON e.id = environment_id WHERE e.name = %s"
    return server.sql(f"{query} ORDER BY s.id", api.get("/me")["environment"])


def test_a_snapshot_loses_its_keys_but_not_while_it_runs_and_applying_brings_them_back(project, api, serve, server):
    model, go = serve(lambda _: chat_reply("hi")), threading.Event()
    own = {"model": "openai/own", "api_base": model.url, "api_key": "own-key"}
    first = write_file(project, None, cases=["hi"], model=own, prompt={"model": "m"}).run("--branch", "fix")
    [(snapshot, sealed)] = snapshots(server, api)
    start = f"/snapshots/{snapshot}/evals/answers/experiments"

    model.behave = lambda _: asyncio.to_thread(lambda: go.wait(60) and web.Response(status=401))
    running = api.post(start)["id"]
    purge(server, api, 8)
    assert snapshots(server, api) == [(snapshot, sealed)]
    api.post(f"/experiments/{running}/cancel")
    go.set()
    purge(server, api, 0)

    assert '"encrypted_credentials":null' in snapshots(server, api)[0][1]
    assert [run["input"] for run in api.runs(first)] == ["hi"]
    assert "expired" in api.refused(409, "POST", start)["detail"]
    assert "expired" in api.refused(409, "POST", f"/experiments/{running}/retry")["detail"]

    model.behave = lambda _: chat_reply("hi")
    project.run("--branch", "fix")
    assert api.wait(api.post(f"/experiments/{running}/retry")["id"])["summary"]["items_passed"] == 1
    assert {headers["Authorization"] for headers in model.headers} == {"Bearer own-key"}


def test_an_idle_branch_goes_whole_and_the_others_stay_whole(project, api, serve, server):
    url, gone = serve(greeter).url, "of the idle branch"
    main = write_file(project, url).run()
    old = write_file(project, url, cases=[1, "busy"], tests=[own_test("busy")]).json("run", "--branch", "busy")["evals"]
    idle = write_file(project, url, cases=[1, gone], tests=[own_test(gone)]).json("run", "--branch", "idle")["evals"]
    purge(server, api, 60)
    assert [run["input"] for run in api.runs(idle[0])] == [1, gone]
    write_file(project, url, cases=[3]).run("--branch", "busy")

    purge(server, api, 31)

    api.refused(404, "GET", f"/experiments/{idle[0]['id']}")
    assert server.tables_holding(gone) == []
    assert [[run["input"] for run in api.runs(each)] for each in (main, *old)] == [[1, 2], [1, "busy"], [["busy"]]]
    assert api.get(f"/agents/a/test-runs/{old[1]['id']}")["tests"][0]["name"] == "busy"

    purge(server, api, 91)
    assert (len(snapshots(server, api)), len(api.runs(main))) == (1, 2)
    assert project.run("--branch", "busy")["summary"]["items_passed"] == 1


def test_fills_and_trials_go_with_their_copies(api, serve, server):
    judged_eval(api, serve, 2)
    marked = api.run()
    mark_all(api, marked, lambda _: True)
    fill = api.wait(api.post("/agents/agent/fills", rows=[{"input": "a row to fill"}])["id"])
    trial = try_config(api)
    purge(server, api, 89)
    assert [run["input"] for run in api.runs(fill)] == ["a row to fill"]

    purge(server, api, 2)

    api.refused(404, "GET", f"/agreement/trials/{trial['id']}")
    assert server.tables_holding("a row to fill") == []
    assert len(api.every("/marks", evaluator="tone")) == len(api.runs(marked)) == 2
