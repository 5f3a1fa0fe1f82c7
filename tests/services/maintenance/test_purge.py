"""What the hourly purge deletes besides experiments and tool calls."""

from activities import contracts
from tests.support.production import deliveries
from tests.support.server import eventually
from tests.support.traces import LLM, export, json_span


def test_old_spans_and_deliveries_go_and_new_ones_stay(server, api, serve):
    api.post("/webhooks", name="hook", url=serve(lambda _: {}).url, events=["run.completed"])
    old, new = "0d" * 16, "0e" * 16
    export(api, json_span(1, 0, LLM, old), json_span(1, 0, LLM, new))
    first, second = deliveries(api, "hook", 2)
    runs = eventually(lambda: api.every("/runs"))
    server.sql("UPDATE traces SET created_at = now() - interval '91 days' WHERE id = %s", old)
    server.sql("UPDATE webhook_deliveries SET created_at = now() - interval '8 days' WHERE id = %s", first["id"])

    place = {"id": f"purge-{first['id']}", "task_queue": contracts.ENGINE_QUEUE}
    server.temporal(lambda client: client.execute_workflow(contracts.PURGE_WORKFLOW, **place))

    assert api.every("/webhooks/hook/deliveries") == [second]
    assert sorted(len(api.every(f"/runs/{run['id']}/spans")) for run in runs) == [0, 1]
