"""Work that the reconciler cannot mend does not keep it from the rest."""

from contextlib import contextmanager

from tests.support.api import numbered
from tests.support.production import invoke
from tests.support.server import eventually
from tests.support.stand_ins import after


@contextmanager
def unreadable(server, table, column, row_id):
    """For the length of the block, the row's JSON column holds no JSON."""
    [(stored,)] = server.sql(f"SELECT {column} FROM {table} WHERE id = %s", row_id)
    write = f"UPDATE {table} SET {column} = %s WHERE id = %s"
    server.sql(write, "{", row_id)
    try:
        yield
    finally:
        server.sql(write, stored, row_id)


def terminate(server, *workflow_ids):
    for each in workflow_ids:
        server.temporal(lambda client, each=each: client.get_workflow_handle(each).terminate())


def test_a_bad_experiment_holds_up_no_other(server, api, serve):
    agent = serve(after(600))
    api.add_eval(agent.url, numbered(1))
    bad, good = api.start(), api.start()
    eventually(lambda: agent.in_flight == 2)

    with unreadable(server, "experiments", "config", bad):
        terminate(server, bad, good)
        assert api.wait(good)["status"] == "cancelled"
        assert f"Could not reconcile {bad}" in server.logs()

    assert api.wait(bad)["status"] == "cancelled"


def test_a_bad_invoked_run_holds_up_no_other(server, api, serve):
    agent = serve(after(600))
    api.add_agent(agent.url, target={"timeout": 30})
    runs = first, good, last = [invoke(api, number, wait=0)["id"] for number in range(3)]
    eventually(lambda: agent.in_flight == 3)

    def ended(run_id):
        server.sql("UPDATE invocations SET checked_at = now() - interval '1 hour' WHERE run_id = ANY(%s)", runs)
        return api.get(f"/runs/{run_id}")["error"]

    with unreadable(server, "production_runs", "usage", first), unreadable(server, "production_runs", "usage", last):
        terminate(server, *runs)
        assert eventually(lambda: ended(good))["code"] == "lost"
        # They are due together, in any order, so a round that stopped at one would never come to the other.
        eventually(lambda: all(f"Could not reconcile {bad}" in server.logs() for bad in (first, last)))

    assert [eventually(lambda bad=bad: ended(bad))["code"] for bad in (first, last)] == ["lost", "lost"]
