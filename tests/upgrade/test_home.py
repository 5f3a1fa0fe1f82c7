"""What the released server stored opens whole on today's, and the work that it left unfinished goes on."""

import gzip
import json
import os
import re
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import psutil
import psycopg
import pytest
from alembic.script import ScriptDirectory
from standardwebhooks import Webhook

from models import migrations
from shipworthy import launcher
from tests.support.api import Api
from tests.support.conversations import start_tests
from tests.support.production import decide, deliveries
from tests.support.server import Server, all_gone, eventually, launch, running
from tests.support.stand_ins import StandIns
from tests.upgrade.scene import AGENT_KEY, MODEL_KEY, RECORDED, SETTINGS, read, stand_ins


def recorded(name):
    return gzip.decompress((RECORDED / f"{name}.gz").read_bytes())


WORK = json.loads((RECORDED / "in_flight.json").read_text())
REPLIES = json.loads(recorded("replies.json"))
# They were listed in the order that they arrived.
REPLIES["/runs"]["items"].sort(key=lambda run: run["started_at"], reverse=True)
# What replies may say differently now.
INTENDED = (
    # The judged checks of a conversation test have a kind of their own.
    r"\.evaluators\[1\]\.kind: was 'ai_judge', is 'graded_checks'$",
    # This sentence is made at each request, from figures that are compared on their own.
    r"/compare(\?with=\w+)?\.message: ",
)


class OldHome:
    """The recorded backup, restored into a database of `shared`'s Postgres as if it had been made in the last day."""

    def __init__(self, shared, folder, **settings):
        self._shared, self.name, self._serving = shared, f"old_{os.urandom(6).hex()}", StandIns()
        self.them = stand_ins(self._serving.serve, upgraded=True)
        shared.sql(f"CREATE DATABASE {self.name}")
        self.url = shared.info()["database_url"].replace("/shipworthy?", f"/{self.name}?")
        self.server = Server(folder / "home", database_url=self.url, **SETTINGS, **settings)
        (folder / "backup.tar").write_bytes(recorded("backup.tar"))
        restored = launch(self.server.home, "restore", folder / "backup.tar", database_url=self.url)
        assert restored.returncode == 0, restored.stderr
        self._move_dates()
        self.move_address("endpoints", "url")
        self.move_address("webhooks", "url")

    def sql(self, query, *values):
        return self._shared.sql(query, *values, url=self.url)

    def _move_dates(self):
        """By whole days, so that nothing has expired and each time of day is as it was."""
        shift = timedelta(days=(time.time() - WORK["recorded_at"]) // 86400)
        query = """
            SELECT table_name, string_agg(format('%I = %1$I + shift', column_name), ', ')
            FROM information_schema.columns WHERE table_schema = 'public' AND udt_name = 'timestamptz' GROUP BY 1
        """
        for table, changes in self.sql(query):
            self.sql(f"UPDATE {table} SET {changes} FROM CAST(%s AS interval) AS shift", shift)

    def move_address(self, table, column):
        ports = (f":{port}/" for port in (WORK["port"], self._serving.port))
        self.sql(f"UPDATE {table} SET {column} = replace({column}, %s, %s)", *ports)

    def add_temporal(self):
        folder = self.server.home / "temporal"
        folder.mkdir()
        (folder / "temporal.db").write_bytes(recorded("temporal.db"))
        (folder / "set-up").write_text("default")

    def rows(self):
        tables = self.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        return {table: self.sql(f"SELECT t::text FROM {table} t ORDER BY 1") for (table,) in tables}

    def close(self):
        self._serving.close()
        self._shared.drop_database(self.name)


def differences(old, new, where):
    """Where the new reply does not say what the old one said. It may say more."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [each for key in old for each in differences(old[key], new.get(key, "(missing)"), f"{where}.{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = enumerate(zip(old, new, strict=True))
        return [each for index, pair in pairs for each in differences(*pair, f"{where}[{index}]")]
    same = new == pytest.approx(old) if isinstance(old, float) else new == old
    return [] if same else [f"{where}: was {old!r}, is {new!r}"]


def changed_replies(api):
    found = (each for path, old in REPLIES.items() for each in differences(old, read(api, path), path))
    return [each for each in found if not re.search("|".join(INTENDED), each)]


@pytest.fixture(scope="module", params=["home", "backup"])
def upgraded(request, server, tmp_path_factory):
    """A whole home has Temporal's file too. A backup does not."""
    with closing(OldHome(server, tmp_path_factory.mktemp("upgraded"))) as home:
        if request.param == "home":
            home.add_temporal()
        with home.server as new:
            yield SimpleNamespace(
                home=home,
                them=home.them,
                has_histories=request.param == "home" and not new.info()["temporal_signed"],
                api=new.admin,
                busy=Api(new.url, WORK["token"]),
                # Read first, since some tests add to what is stored.
                changed=changed_replies(new.admin),
            )


def test_every_reply_says_what_it_said(upgraded):
    assert not upgraded.changed, "\n".join(upgraded.changed)


def test_an_experiment_goes_on_without_repeating_its_finished_runs(upgraded):
    ended = upgraded.busy.wait(WORK["experiment"])

    assert (ended["status"], ended["summary"]["items_passed"]) == ("completed", 6)
    calls = [call for call in upgraded.them.slow.calls if call["context"]["run_id"].startswith(ended["id"])]
    assert sorted(call["input"] for call in calls) == [0, 2, 4]
    began = upgraded.home.server.history(ended["id"]).events[0].event_time.seconds
    assert (began < WORK["recorded_at"]) == upgraded.has_histories


def test_holds_go_on_and_no_tool_runs_twice(upgraded):
    api = upgraded.busy
    run = decide(api, {"id": WORK["run"]}, "approve")
    assert (run["status"], run["output"]["item"]) == ("completed", "a letter")

    [hold] = api.every("/holds", agent="payer")
    api.post(f"/holds/{hold['id']}/decide", decision="approve")
    assert api.wait(WORK["tests"])["summary"]["items_passed"] == 1
    assert upgraded.them.payer.ran == [("pay", {"amount": 50, "api_key": "sk-live-2"})]


def test_unsigned_work_goes_on_where_temporal_cannot_be_private(server, tmp_path):
    with closing(OldHome(server, tmp_path, temporal_private=False)) as home:
        home.add_temporal()
        with home.server as new:
            api = Api(new.url, WORK["token"])
            assert api.wait(WORK["experiment"])["summary"]["items_passed"] == 6
            assert sorted(call["input"] for call in home.them.slow.calls) == [0, 2, 4]
            assert decide(api, {"id": WORK["run"]}, "approve")["status"] == "completed"
            [hold] = api.every("/holds", agent="payer")
            api.post(f"/holds/{hold['id']}/decide", decision="approve")
            assert api.wait(WORK["tests"])["summary"]["items_passed"] == 1
            eventually(lambda: api.get("/schedules/rare")["next_run"])
            assert (new.home / "temporal-set-aside" / "temporal.db").read_bytes() == recorded("temporal.db")


def test_a_schedule_goes_on(upgraded):
    upgraded.home.server.require_private_temporal()
    api = upgraded.busy
    next_run = datetime.fromisoformat(eventually(lambda: api.get("/schedules/rare")["next_run"]))
    assert (next_run.strftime("%m-%d %H:%M"), next_run > datetime.now(UTC)) == ("02-29 06:30", True)
    if not upgraded.has_histories:  # Temporal's file holds a tick that no worker had taken.
        upgraded.home.server.temporal(lambda client: client.get_schedule_handle("schedule-2").trigger())

    ended = api.wait(eventually(lambda: api.get("/schedules/rare")["last_experiment"]))

    assert ended["summary"]["items_passed"] == 6


def test_an_unsent_webhook_is_sent_and_signed_with_its_secret(upgraded):
    assert [each["event"] for each in deliveries(upgraded.busy, "hook", 1)] == ["ping"]
    receiver = upgraded.them.receiver
    body = json.dumps(receiver.calls[0], separators=(",", ":"))
    assert Webhook(WORK["webhook_secret"]).verify(body, dict(receiver.headers[0]))["type"] == "ping"


def test_a_new_experiment_uses_the_stored_keys_and_pairs_with_an_old_one(upgraded):
    api, them = upgraded.api, upgraded.them
    old = REPLIES["/schedules/nightly/experiments"]["items"][0]

    new = api.run()

    assert (them.agent.headers[0]["X-Key"], them.grader.headers[0]["X-Key"]) == (AGENT_KEY, AGENT_KEY)
    assert new["summary"]["scores"] == api.get(f"/experiments/{old['id']}")["summary"]["scores"]
    found = api.get(f"/experiments/{new['id']}/compare")
    assert (found["baseline"]["id"], found["changed_evaluators"]) == (old["id"], [])
    assert (found["pairs"], found["broken"], found["fixed"]) == (9, 0, 0)


def test_a_judge_uses_the_stored_key(upgraded):
    # Not before now, since a judge at another address is another judge.
    upgraded.home.move_address("models", "api_base")

    assert upgraded.api.run("judged")["summary"]["items_passed"] == 3
    assert upgraded.them.model.headers[0]["Authorization"] == f"Bearer {MODEL_KEY}"


def test_stored_tests_run_as_they_did(upgraded):
    api = upgraded.api
    ended = api.wait(start_tests(api, "support"))

    tests = api.get(f"/agents/support/test-runs/{ended['id']}")["tests"]
    assert {test["name"]: test["result"] for test in tests} == {
        "a test": "passed",
        "held out": "failed",
        "replay": "passed",
    }


# Holds the upgrade at its very last write, for as long as the test holds the lock.
PAUSE = """
    CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NEW; END';
    CREATE TRIGGER pause BEFORE UPDATE ON alembic_version FOR EACH ROW
    WHEN (NEW.version_num = '{head}') EXECUTE FUNCTION pause()
"""
PAUSED_FOR_A_WHILE = """
    SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND objid = 7 AND waitstart < now() - interval '1 second'
"""


def test_a_migration_says_so_outlasts_time_limits_and_loses_nothing_when_killed(server, tmp_path, capfd):
    head = ScriptDirectory.from_config(migrations.configured(None)).get_current_head()
    with closing(OldHome(server, tmp_path)) as home, psycopg.connect(home.url, autocommit=True) as holder:
        before = home.rows()
        holder.execute(PAUSE.format(head=head))
        holder.execute("SELECT pg_advisory_lock(7)")
        holder.execute(f"ALTER DATABASE {home.name} SET lock_timeout = '200ms'")
        with running(launcher.command("serve", "--port", 0), home.server.env | {"SHIPWORTHY_LOG_LEVEL": "error"}) as it:
            eventually(lambda: home.sql(PAUSED_FOR_A_WHILE))
            eventually(lambda: "Migrating the database." in home.server.logs())
            family = [psutil.Process(it.pid), *psutil.Process(it.pid).children(recursive=True)]
            for process in family:
                process.kill()
        eventually(lambda: all_gone(family))
        holder.execute(f"ALTER DATABASE {home.name} RESET lock_timeout; SELECT pg_advisory_unlock(7)")
        said = capfd.readouterr().err
        assert (said.count("Migrating the database."), "Migrated" in said) == (1, False)

        assert home.rows() == before

        with home.server as new:
            assert not changed_replies(new.admin)
            assert "Migrated the database." in capfd.readouterr().err
