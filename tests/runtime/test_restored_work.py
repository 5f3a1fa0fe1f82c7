"""After a restore Temporal is empty, and all that was under way goes on from what Postgres holds."""

import threading

from aiohttp import web

from tests.support.api import numbered
from tests.support.conversations import TOOLS, add_test, reserves_and_pays, says, start_tests, tool_agent
from tests.support.production import asks_first, decide, deliveries, invoke
from tests.support.server import Server, eventually, launch
from tests.support.stand_ins import after, echo


def schedules(server):
    async def listed(client):
        return {each.id async for each in await client.list_schedules()}

    return server.temporal(listed)


def test_what_was_under_way_goes_on(tmp_path, serve):
    restored = threading.Event()
    agent = serve(lambda call: echo(call) if restored.is_set() or call["input"] % 2 else after(600)(call))
    receiver = serve(lambda _: web.Response(status=200 if restored.is_set() else 500))
    payer, backup = tool_agent(serve, reserves_and_pays), tmp_path / "backup.tar"
    with Server(tmp_path / "old", model_workers=0) as old:
        api = old.admin
        api.add_eval(agent.url, numbered(6))
        api.post("/schedules", name="yearly", eval="answers", cron="30 6 1 1 *")
        api.add_agent(serve(asks_first).url, "asker")
        api.add_agent(payer.url, "payer", tools=TOOLS)
        add_test(api, says("real pay"), type="live", agent="payer")
        experiment, tests = api.start(pack_size=100), start_tests(api, "payer")
        waiting = invoke(api, "a letter", "asker")
        [hold] = eventually(lambda: api.every("/holds", agent="payer"))
        eventually(lambda: api.get(f"/experiments/{experiment}")["summary"]["finished"] == 3)
        api.post("/webhooks", name="hook", url=receiver.url, events=["run.failed"])
        api.post("/webhooks/hook/ping")
        assert launch(old.home, "backup", backup).returncode == 0
        api.post(f"/experiments/{experiment}/cancel")

    restored.set()
    assert launch(tmp_path / "new", "restore", backup).returncode == 0
    with Server(tmp_path / "new", model_workers=0) as new:
        api = new.admin
        assert decide(api, waiting, "approve")["status"] == "completed"

        ended = api.wait(experiment)
        assert (ended["status"], ended["summary"]["items_passed"]) == ("completed", 6)
        assert sorted(call["input"] for call in agent.calls if call["input"] % 2) == [1, 3, 5]

        api.post(f"/holds/{hold['id']}/decide", decision="approve")
        assert api.wait(tests)["summary"]["items_passed"] == 1
        assert [name for name, _ in payer.ran] == ["reserve", "pay"]

        assert [each["event"] for each in deliveries(api, "hook", 1)] == ["ping"]
        eventually(lambda: schedules(new) == {"schedule-1", "purge-tool-calls"})
        new.require_private_temporal()
        new.temporal(lambda client: client.get_schedule_handle("schedule-1").trigger())
        assert api.wait(eventually(lambda: api.get("/schedules/yearly")["last_experiment"]))["status"] == "completed"
