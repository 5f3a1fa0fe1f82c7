"""One of everything that a page or a route can show, and a great many of what there can be many of."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

import httpx

from benchmarks.stand_in import StandIn
from benchmarks.workloads import JUDGE, RULES, Workload
from tests.support.api import Api, Browser
from tests.support.documents import GENERATIONS, add_document, facts
from tests.support.server import Server, eventually

AGENT = "agents/support"
TESTS, TEST_RUNS, CONVERSATIONS, TURNS = 200, 16, 60, 15


@dataclass
class Scene:
    api: Api
    # For a path's parameter, by the word before it or, without one, by its own name.
    values: dict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))
    # By path, with `{}` for each parameter. A page and a route of the same path share them.
    queries: dict[str, list[str]] = field(default_factory=dict)
    gateway_token: str = ""

    def add(self, **values: Any) -> None:
        for name, value in values.items():
            self.values[name.replace("_", "-")].append(value)

    def token_for(self, path: str) -> str:
        return self.gateway_token if path.startswith("/gateway") else str(self.api.token)


def set_scene(server: Server, agent: StandIn, runs: int) -> Scene:
    """In the `default` environment, whose admin may also read what is about the whole server."""
    scene = Scene(server.admin)
    scene.api.add_model(agent.model_url, input_price=1, output_price=1)
    scene.api.add_agent(agent.agent_url(), "support")
    scene.add(e="default", models="judge", agents="support", versions=1)
    _experiments(scene, agent, runs)
    _documents(scene)
    _judged(scene, agent)
    _production(scene, runs)
    _alerts(scene, server, agent)
    _conversations(scene)
    _tests(scene)
    _settings(scene, agent)
    _open_calls(scene, agent)
    return scene


def _experiments(scene: Scene, agent: StandIn, items: int) -> None:
    """A baseline, and a sweep of two variants. Every tenth item fails, each for a reason of its own."""
    api, cases = scene.api, Workload(items).cases()
    for number, case in enumerate(cases):
        case |= {"metadata": {"topic": number % 20}} | ({} if number % 10 else {"expected": f"Not {number}."})
    capabilities = [{"name": "answer", "input_schema": {"type": "string", "minLength": 1}}]
    version = {"capabilities": capabilities, "config": {"params": {"k": 0}, "prompts": {"system": "Be brief."}}}
    api.add_eval(agent.agent_url(), [], RULES, version, require={"no_regression": True})
    api.ok("POST", "/datasets/cases/import?filename=a.jsonl", content="\n".join(map(json.dumps, cases)))
    api.patch("/datasets/cases", item_schema={"type": "object", "properties": {"input": {"type": "string"}}})
    scene.add(experiments=api.get(f"/experiments/{api.start(concurrency=64)}", wait=3600)["id"])
    started = api.post("/evals/answers/sweeps", grid={"params.k": [1, 2]}, race=False, concurrency=64)
    experiment = api.get(f"/sweeps/{started['id']}", wait=3600)["variants"][0]["experiment"]
    api.post(f"/experiments/{experiment}/themes", model="judge")
    api.get(f"/experiments/{experiment}/themes", wait=600)
    api.post("/schedules", name="nightly", eval="answers", cron="0 3 29 2 *")
    scene.add(agents="agent", datasets="cases", evals="answers", evaluators="rules", schedules="nightly", items=77)
    scene.add(experiments=experiment, sweeps=started["id"], runs=f"{experiment}-run-{items}")
    scene.values |= {"manage": ["agents", "datasets", "evals"], "name": ["agent", "cases", "answers"]}
    lists = ["", f"cursor={items - 60}", f"item={items}", "outcome=failed", "score=pattern", "change=broken"]
    lists += ["flaky=true", "q=question", f"q={items - 1}", "metadata=topic=3", "group=all"]
    scene.queries |= {
        "/experiments/{}": [*lists, "by=topic"],
        "/experiments/{}/runs": [*lists, "limit=1000"],
        "/experiments/{}/slices": ["by=topic"],
        "/experiments/{}/compare": ["", "change=fixed"],
        "/datasets/{}": ["", "version=1", "item=77", f"q={items - 1}"],
        "/datasets/{}/items": ["", f"cursor={items - 60}", f"q={items - 1}"],
        "/agents/{}/prompts": ["", f"experiment={experiment}"],
    }


def _judged(scene: Scene, agent: StandIn) -> None:
    """A small eval with a judge and traces, and a mark on it."""
    api = scene.api
    api.add_agent(agent.agent_url(spans=100), "traced")
    api.add_dataset(Workload(20).cases(), "few")
    api.post("/evaluators", **JUDGE)
    api.post("/evals", name="judged", agent="traced", dataset="few", evaluators=["judge"])
    run = f"{[api.run('judged', concurrency=20) for _ in range(2)][1]['id']}-run-1"
    api.put("/marks", run=run, score="quality", right=False)
    api.post("/label-queues", name="sample", experiment=run.partition("-run-")[0])
    for position in range(1, 21):
        api.post(f"/label-queues/sample/runs/{position}/labels", answers={"quality": position > 5})
    scene.add(label_queues="sample", labelling="sample", runs=1)
    trial = api.post("/agreement/trials", evaluator="judge")["id"]
    api.get(f"/agreement/trials/{trial}", wait=600)
    added = api.post("/datasets/few/runs", run=run)["id"]
    api.put("/datasets/few/collect-rule", agent="support")
    scene.add(
        runs=run, spans=api.get(f"/runs/{run}/spans")["items"][0]["id"], trials=trial, datasets="few", items=added
    )
    scene.queries |= {"/labelling/{}/label": ["run=1"], "/new-queue": ["agent=traced"]}
    scene.queries |= {path: ["evaluator=judge"] for path in ("/marks", "/agreement", "/agreement/sample")}


def _production(scene: Scene, count: int) -> None:
    """Runs of 90 days, which a monitor has scored."""
    api, now = scene.api, datetime.now(UTC)

    def reported(number: int) -> dict[str, Any]:
        return {
            "id": str(number),
            "agent": "support",
            "input": f"question {number}",
            "output": "An answer.",
            "started_at": (now - timedelta(days=90 * number / count)).isoformat(),
            "duration": 0.2 + number % 50 / 10,
            "usage": [{"model": f"model {number % 3}", "input_tokens": 900, "output_tokens": 100, "cost": 0.001}],
        }

    for start in range(0, count, 1000):
        ids = api.post("/runs", runs=[reported(number) for number in range(start, min(start + 1000, count))])["ids"]
    api.post(f"/{AGENT}/monitors", name="watch", evaluators=["rules"], sample=1)
    backfill = api.post(f"/{AGENT}/monitors/watch/backfills", since=(now - timedelta(days=91)).isoformat())["id"]
    api.get(f"/backfills/{backfill}", wait=3600)
    api.post("/feedback", feedback=[{"run": run, "passed": number % 5 > 0} for number, run in enumerate(ids)])
    scene.add(runs=ids[0], monitors="watch", backfills=backfill)
    scene.queries |= {
        "/dashboard": ["", "days=90"],
        "/metrics": ["", f"since={now - timedelta(days=90):%Y-%m-%dT%H:%M:%SZ}"],
        "/runs": ["", "status=failed", "agent=support&source=trace", "q=question", f"q={count - 1}"],
    }


def _alerts(scene: Scene, server: Server, agent: StandIn) -> None:
    """And a rollout. The incident is written to its table, since a real one needs traffic that changes."""
    api = scene.api
    api.post(f"/{AGENT}/alerts", name="drift", monitor="watch")
    version = api.add_version(agent.agent_url(name="next"), "support")["version"]
    rollout = api.post(f"/{AGENT}/rollouts", version=version, share=0.1, monitor="watch")["id"]
    [(incident,)] = server.sql("""
        INSERT INTO incidents (created_at, environment_id, agent_id, alert_id, alert, kind, runs, message)
        SELECT now(), environment_id, agent_id, id, name, 'scores', '[]', '"It has moved."' FROM alerts RETURNING id
    """)
    scene.add(alerts="drift", rollouts=rollout, incidents=incident)


def _documents(scene: Scene) -> None:
    """As many questions as one generation may ask for."""
    for number in range(10):
        add_document(scene.api, f"prices {number}.txt", facts(1000 * number, 1000))
    started = scene.api.post(GENERATIONS, count=1000, unanswerable=0.05, model="judge")
    scene.add(generations=scene.api.get(f"/generations/{started['id']}", wait=3600)["id"])
    scene.queries["/generations/{}"] = ["", "status=dropped", "case=500"]


def _conversations(scene: Scene) -> None:
    call = {"id": "call", "function": {"name": "find_order", "arguments": '{"order_id": 7}'}}
    turn = [
        {"role": "user", "content": "Where is my order?"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call", "content": json.dumps({"lines": ["a lamp"] * 100})},
        {"role": "assistant", "content": "It is on its way."},
    ]
    saved = [scene.api.post(f"/{AGENT}/conversations", messages=turn * TURNS)["id"] for _ in range(CONVERSATIONS)]
    scene.values |= {"conversations": [saved[0], "support"], "number": saved[:1]}


def _tests(scene: Scene) -> None:
    api = scene.api
    checks = [{"op": "reply_contains", "value": "answer"}, {"op": "reply_omits", "value": "7"}, {"op": "no_divergence"}]
    tests = [
        {"name": f"test {number}", "type": "simulated", "says": [f"question {number}"], "checks": checks}
        for number in range(TESTS)
    ]
    api.put(f"/{AGENT}/tests", origin="benchmark", tests=tests)
    api.patch(f"/{AGENT}", require_passing_tests=True)
    for repeats in [1] * (TEST_RUNS - 2) + [5, 5]:
        latest = api.wait(api.post(f"/{AGENT}/test-runs", repeats=repeats, pack_size=1000)["id"])["id"]
    proposal = api.post(f"/{AGENT}/proposals", tests=[{"name": "new", "type": "simulated", "says": ["Hi"]}])["id"]
    scene.add(tests=8, test_runs=latest, proposals=proposal)
    scene.queries |= {"/agents/{}/tests": ["", "test=8"], "/agents/{}/test-runs/{}": ["", "test=8&repeat=2"]}


def _settings(scene: Scene, agent: StandIn) -> None:
    api = scene.api
    Browser(api.url).join(api, "member", "member@example.com").raise_for_status()
    api.post("/webhooks", name="hook", url=f"{agent.url}/asking")
    link = httpx.URL(api.post("/invitations", name="guest", role="viewer")["url"]).path.rpartition("/")[2]
    file = api.ok("POST", "/files", content=b"text " * 200_000)["id"]
    scene.add(people=api.every("/people")[0]["id"], webhooks="hook", link=link, files=file)


def _open_calls(scene: Scene, agent: StandIn) -> None:
    """A production run that waits for a person, and an experiment's that is under way, for its gateway token."""
    api = scene.api
    api.add_agent(f"{agent.url}/asking", "asking")
    api.post("/agents/asking/runs?wait=60", input="May I?")
    api.add_agent(f"{agent.url}/hanging", "hanging", target={"timeout": 3600})
    api.add_dataset(Workload(1).cases(), "one")
    api.post("/evals", name="hanging", agent="hanging", dataset="one")
    api.start("hanging")
    scene.gateway_token = eventually(lambda: agent.take_counts().get("token"))
    Api(api.url, scene.gateway_token).put("/gateway/memory/note", value="kept")
    scene.add(holds=api.every("/holds")[0]["id"], memory="note")
