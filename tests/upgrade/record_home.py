"""Have the released server write the home that the upgrade tests open: `python -m tests.upgrade.record_home`.

It saves that server's backup, its Temporal's SQLite file, and its replies, which the tests expect to get again.
"""

import base64
import gzip
import json
import re
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil

from shipworthy import launcher
from tests.support import comparisons, judges, traces
from tests.support.api import EXACT, finished, numbered
from tests.support.conversations import TOOLS, add_test, exchange, says, start_tests
from tests.support.data import ROOT
from tests.support.production import decide, invoke, report, run
from tests.support.projects import expects_word
from tests.support.releases import server_of
from tests.support.server import all_gone, eventually
from tests.support.stand_ins import StandIns
from tests.upgrade.scene import AGENT_KEY, COMMIT, MODEL_KEY, RECORDED, SETTINGS, read, stand_ins

LEAP_DAYS = "30 6 29 2 *"
LISTS = "agents datasets evaluators evals experiments models schedules webhooks tokens files runs holds metrics"


def write_experiments(api, them):
    """A run, a worse one, a re-score, a sample, a scheduled run and a fill, on a dataset that changes meanwhile."""
    cases = [case | {"metadata": {"size": "big" if case["input"] > 5 else "small"}} for case in numbered(10)]
    checks = [{"name": "said", "op": "exists"}]
    evaluators = [
        EXACT,
        {"name": "rules", "kind": "assertion", "config": {"checks": checks}},
        {"name": "graded", "kind": "code", "config": {"url": them.grader.url, "headers": {"X-Key": AGENT_KEY}}},
    ]
    version = {"image": "one", "config": comparisons.CONFIG, "target": {"headers": {"X-Key": AGENT_KEY}}}
    api.add_eval(them.agent.url, cases, evaluators, version)
    first = api.run(repeats=2)
    worse = comparisons.run(api, "worse")
    api.post(f"/experiments/{worse['id']}/candidate")
    api.patch("/evaluators/right", config={"fields": "all", "mode": "normalized"})
    comparisons.derive(api, first, "rescore")
    api.delete("/datasets/cases/items/1")
    api.patch("/datasets/cases/items/2", metadata={"size": "nul \x00, half a pair \ud83d, 日本語"})
    api.run(sample=3)
    api.post("/schedules", name="nightly", eval="answers", cron="0 6 * * *", time_zone="Europe/Berlin")
    api.post("/schedules/nightly/pause")
    api.wait(api.post("/schedules/nightly/run")["id"])
    fill = api.wait(api.post("/agents/agent/fills", rows=[{"input": 1}])["id"])
    api.post("/datasets", name="scans")
    api.ok("POST", "/datasets/scans/documents?filename=card.txt", content=b"A card.")
    return [
        f"/experiments/{worse['id']}/compare?with={first['id']}",
        f"/experiments/{worse['id']}/compare/items?with={first['id']}",
        f"/experiments/{first['id']}/slices?by=size",
        f"/experiments/{fill['id']}/answers",
        "/evals/answers/matrix",
        "/schedules/nightly/experiments",
    ]


def write_marks(api, them):
    api.add_model(them.model.url, api_key=MODEL_KEY, input_price=1, output_price=1)
    api.add_agent(them.echo.url, "parrot")
    api.add_dataset([{"input": number} for number in (1, 3, 5, 9)], "numbers")
    api.post("/evaluators", **judges.judge())
    api.post("/evals", name="judged", agent="parrot", dataset="numbers", evaluators=["tone"])
    judges.mark_all(api, api.run("judged"), lambda number: number < 4)
    trial = judges.try_config(api, config=judges.config("Be strict."))
    return ["/marks?evaluator=tone", "/agreement?evaluator=tone", f"/agreement/trials/{trial['id']}"]


def write_tests(api, them):
    api.add_agent(them.support.url, "support", tools=[{"name": "find_order"}])
    script = [{"name": "find_order", "result": "sent"}]
    add_test(api, says("sent"), {"op": "tool_called", "tool": "find_order"}, agent="support", tools=script)
    add_test(api, says("goodbye"), name="held out", agent="support", tools=script, held_out=True)
    messages = exchange("Where is it?", "find_order", '{"id": 7}', "lost", "It is lost.")
    conversation = api.post("/agents/support/conversations", messages=messages)["id"]
    add_test(api, says("lost"), name="replay", type="conversation", agent="support", conversation=conversation)
    removed = add_test(api, says("hello"), name="removed", agent="support", tools=script)
    api.wait(start_tests(api, "support", repeats=2))
    api.delete(f"/agents/support/tests/{removed}")
    return [f"/agents/support/conversations/{conversation}", "/agents/support/readiness"]


def write_judged_test(api, them):
    """Of a prompt agent, with a mark on its judged check."""
    api.add_model(them.chat.url, "chat")
    api.post("/agents", name="prompted")
    api.post("/agents/prompted/versions", target={"kind": "prompt", "model": "chat"})
    add_test(api, {"op": "ai_judge", "model": "chat", "rubric": "It greets."}, says("hello"), agent="prompted")
    [judged] = api.runs(api.wait(start_tests(api, "prompted")))
    [score] = api.get("/agreement/sample", agent="prompted")["items"]
    api.put("/marks", run=judged["id"], score=score["score"], right=True, sampled=True)
    return ["/marks?agent=prompted", "/agreement?agent=prompted", "/agents/prompted/readiness"]


def apply_file(api, them, branch, cases, tests):
    """Applies an eval file, and runs its eval and its tests."""
    rows = "".join(json.dumps({"input": case, "expected": case}) + "\n" for case in cases)
    file = {"filename": "rows.jsonl", "content": base64.b64encode(gzip.compress(rows.encode())).decode()}
    agent = {"name": "filed", "target": {"kind": "http", "url": them.echo.url}}
    evals = [{"name": "rows", "file": file, "evaluators": [EXACT | {"name": "same"}]}]
    snapshot = api.post("/apply", origin="shop", branch=branch, agent=agent, evals=evals, tests=tests)["snapshot"]
    return [api.wait(api.post(f"/snapshots/{snapshot}/{to}")["id"]) for to in ("evals/rows/experiments", "test-runs")]


def write_branch(api, them):
    kept = expects_word("kept", "hi")
    apply_file(api, them, None, [1, 2], [kept, expects_word("edited", "h")])
    apply_file(api, them, "fix", [2, 3], [expects_word("new", "i"), kept, expects_word("edited", "goodbye")])
    return ["/experiments?branch=fix", "/agents/filed/readiness"]


def write_production(api, them):
    api.add_agent(them.asker.url, "asker")
    api.post("/datasets", name="collected")
    api.put("/datasets/collected/collect-rule", agent="asker")
    decide(api, invoke(api, "a letter", "asker"), "edit", item="a card")
    invoke(api, "Where is order 7?", "support", session="ann")
    usage = [{"model": "m", "input_tokens": 9, "output_tokens": 2, "cost": 0.25}]
    report(api, run(1, duration=1.5, usage=usage), run(2, output=None, error="It broke."))
    times = {"startTimeUnixNano": (began := time.time_ns()), "endTimeUnixNano": began + 10**9}
    traces.export(api, traces.json_span(1, 0, traces.CHAIN, **times), traces.json_span(2, 1, traces.LLM, **times))
    eventually(lambda: api.every("/runs", source="trace"))
    return ["/datasets/collected/collect-rule", "/datasets/collected/candidates", "/holds?status=decided"]


def paths_of_all(api):
    """Each list, and what there is to read about each thing in it."""
    paths = [f"/{name}" for name in LISTS.split()]
    for each in api.every("/datasets"):
        paths += [f"/datasets/{each['name']}/{part}" for part in ("items", "versions")]
    for each in api.every("/runs"):
        paths += [f"/runs/{each['id']}", f"/runs/{each['id']}/spans"]
    for each in api.every("/agents"):
        parts = ("versions", "deployments", "tests", "test-runs", "conversations")
        paths += [f"/agents/{each['name']}/{part}" for part in parts]
    for each in [*api.every("/experiments"), *api.every("/experiments", branch="fix")]:
        path = f"/experiments/{each['id']}"
        paths += [path, f"{path}/runs"]
        if each["kind"] == "tests":
            paths.append(f"/agents/{each['agent']}/test-runs/{each['id']}")
        elif api.send("GET", f"{path}/compare").is_success:
            paths.append(f"{path}/compare")
    return paths


def start_work(api, them):
    """Leaves an experiment, two holds and a delivery unfinished."""
    api.add_eval(them.slow.url, numbered(6))
    api.post("/schedules", name="rare", eval="answers", cron=LEAP_DAYS)
    api.add_agent(them.asker.url, "asker")
    api.add_agent(them.payer.url, "payer", tools=TOOLS)
    add_test(api, says("real pay"), type="live", agent="payer")
    work = {"token": api.token, "experiment": api.start(pack_size=100), "tests": start_tests(api, "payer")}
    work["run"] = invoke(api, "a letter", "asker")["id"]
    eventually(lambda: api.every("/holds", agent="payer") and finished(api, work["experiment"]) == 3)
    work["webhook_secret"] = api.post("/webhooks", name="hook", url=them.receiver.url, events=["run.failed"])["secret"]
    api.post("/webhooks/hook/ping")
    eventually(lambda: api.every("/webhooks/hook/deliveries")[0]["last_result"])
    return work


def stop_with_a_tick_in_flight(server):
    """The supervisor is frozen meanwhile, so that it starts no other worker."""
    [(schedule_id,)] = server.sql("SELECT id FROM schedules WHERE name = 'rare'")
    server.process.send_signal(signal.SIGSTOP)
    try:
        engine = psutil.Process(server.kill("engine", signal.SIGTERM))
        eventually(lambda: all_gone([engine]))
        server.temporal(lambda client: client.get_schedule_handle(f"schedule-{schedule_id}").trigger())
        time.sleep(3)  # For Temporal to queue the tick, and the next attempt at the experiment's calls.
    finally:
        server.process.send_signal(signal.SIGCONT)


def without_this_machine(file, scratch):
    """Temporal's file with host names and folders overwritten. Lengths stay, so that its protobuf stays valid."""
    host = re.escape(socket.gethostname())
    folders = "|".join(re.escape(str(each)) for each in (scratch, ROOT, *sys.path, sys.base_prefix) if each)
    local = re.compile(rf"(?<=@){host}|{host}(?=:[0-9a-f]{{8}}-)|{folders}".encode())

    def blank(value):
        if isinstance(value, str):
            return blank(value.encode()).decode()
        return local.sub(lambda found: b"x" * len(found[0]), value) if isinstance(value, bytes) else value

    with closing(sqlite3.connect(file, isolation_level=None)) as db:
        db.create_function("blank", 1, blank)
        db.execute("DELETE FROM cluster_membership")
        for _, table, kind, *_ in db.execute("PRAGMA main.table_list").fetchall():
            if kind == "table" and not table.startswith("sqlite_"):
                for _, column, *_ in db.execute(f"PRAGMA table_info({table})").fetchall():
                    db.execute(
                        f'UPDATE {table} SET "{column}" = blank("{column}") WHERE "{column}" <> blank("{column}")'
                    )
        db.execute("VACUUM")
    assert not local.search(file.read_bytes())
    return file.read_bytes()


def main(scratch):
    serving = StandIns()
    them = stand_ins(serving.serve, upgraded=False)
    with server_of(COMMIT, scratch, **SETTINGS) as server:
        assert server.sql("SELECT version_num FROM alembic_version") == [("0001",)]
        api = server.admin
        writers = (write_experiments, write_marks, write_tests, write_judged_test, write_branch, write_production)
        paths = [path for write in writers for path in write(api, them)] + paths_of_all(api)
        replies = {path: read(api, path) for path in paths}
        work = start_work(server.new_environment(), them)
        stop_with_a_tick_in_flight(server)
        subprocess.run(launcher.command("backup", scratch / "backup.tar"), env=server.env, check=True)
    facts = {"recorded_at": time.time(), "port": serving.port, **work}
    (RECORDED / "in_flight.json").write_text(json.dumps(facts, indent=2) + "\n")
    files = {
        "replies.json": json.dumps(replies, indent=1).encode(),
        "backup.tar": (scratch / "backup.tar").read_bytes(),
        "temporal.db": without_this_machine(server.home / "temporal/temporal.db", scratch),
    }
    for name, content in files.items():
        (RECORDED / f"{name}.gz").write_bytes(gzip.compress(content, mtime=0))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
