"""Walks over every route: who may call it, whose rows it reaches, and what it tells a builder."""

import itertools
import re

import pytest
from aiohttp import web

from tests.api.routes import ALLOWED, RULES, routes_of
from tests.support.api import Api
from tests.support.conversations import add_test, exchange, pending_hold, run_tests, says, start_tests, tool_agent
from tests.support.documents import add_document, generate
from tests.support.monitors import MONITOR, add_monitor
from tests.support.stand_ins import verdicts

SECRET = "zebra-held-out"
FIGURE = 765_432_100
OWNED = "okapi-owned"
PARAMETER = re.compile(r"\{(\w+)\}")
# Routes whose answers change only when someone changes something.
STILL = re.compile("/tests|hold|draft|dataset|schedule|file|proposal|conversation|token|invitation|model|generation")
NEW_TEST = {"name": "t", "type": "simulated", "says": ["Hi"]}
# Bodies that get past validation, so that a request reaches its lookup. Other routes are sent `{}`.
BODIES = {
    "/agents/{agent}/conversations": {"messages": [{"role": "user", "content": "Hi"}]},
    "/agents/{agent}/monitors": {"name": "new", "evaluators": ["manners"]},
    "/agents/{agent}/monitors/{monitor}/backfills": {"since": "2020-01-01"},
    "/agents/{agent}/monitors/{monitor}/estimate": {"since": "2020-01-01"},
    "/agents/{agent}/proposals": {"tests": [NEW_TEST]},
    "/agents/{agent}/runs": {"input": 1},
    "/datasets/{dataset}/items": {"items": [{"input": 1}]},
    "/holds/{hold}/decide": {"decision": "approve"},
    "/models/{model}": {"model": "openai/stand-in"},
    "/people/{person}": {"role": "viewer"},
}


def filled(path, values):
    """The path with every combination of values for its parameters."""
    names = PARAMETER.findall(path)
    unknown = set(names) - values.keys()
    assert not unknown, f"{path}: make such a row in `furnish` in {__file__}, and list it under {unknown}."
    for chosen in itertools.product(*(values[name] for name in names)):
        yield path.format(**dict(zip(names, chosen, strict=True)))


def send(api, method, path, url, **options):
    return api.send(method, url, None if method in ("GET", "DELETE") else BODIES.get(path, {}), **options)


def talkative(call, tools):
    """Repeats what it is told through every channel that an agent has."""
    said = str(call["input"])
    tools("note", text=said)
    if "crash" in said:
        return web.Response(status=500, text=said)
    if "ask" in said:
        return {"hold": {"key": said, "question": said, "item": said}}
    figure = FIGURE if SECRET in said else 0
    return {"output": said, "usage": [{"model": said, "input_tokens": figure, "output_tokens": 0, "cost": figure}]}


def furnish(api, serve, text=SECRET):
    """One of everything, with `text` in the held-out tests. Returns the values for each path parameter."""
    agent = tool_agent(serve, talkative)
    version = {"config": {"prompts": {"system": OWNED}}}
    api.add_eval(agent.url, [{"input": OWNED, "expected": 1}], version=version)
    api.add_model(serve(lambda call: verdicts(**{"check-2-1" if text in str(call) else "other": False})).url)
    messages = exchange(text, "note", f'{{"text": "{text}"}}', text, text)
    conversation = api.post("/agents/agent/conversations", messages=messages)["id"]
    hidden = {"name": text, "held_out": True}
    tests = [
        add_test(api, says("open"), name="open", says=["open"]),
        add_test(api, {"op": "ai_judge", "model": "judge", "rubric": text, "description": text}, says=[text], **hidden),
        add_test(api, says(text), says=[f"crash {text}"], tools=[{"name": "note", "error": text}], **hidden),
        add_test(api, says(text), says=[f"ask {text}"], **hidden),
        add_test(api, says(text), type="conversation", conversation=conversation, **hidden),
        add_test(api, says(text), name=text, type="conversation", conversation=conversation),
    ]
    experiments = [
        run_tests(api)["id"],
        run_tests(api, override={"prompts": {"system": "Leak"}})["id"],
        api.run()["id"],
    ]
    on_branch = [{"type": "simulated", "says": [text], "checks": [says(text)], **hidden}]
    same_agent = {"name": "agent", "target": {"kind": "http", "url": agent.url}, **version}
    snapshot = api.post("/apply", origin="file", branch="fix", agent=same_agent, tests=on_branch)["snapshot"]
    experiments.append(api.wait(api.post(f"/snapshots/{snapshot}/test-runs")["id"])["id"])
    tests.append(add_test(api, type="live", says=[f"ask {text}"], **hidden))
    experiments.append(start_tests(api, tests=tests[-1:]))
    [judged] = api.every(f"/experiments/{experiments[0]}/runs", item=2)
    api.put("/marks", run=judged["id"], score="check-2-1", right=True)
    label = api.post(f"/runs/{judged['id']}/scores", name=text, reason=text)["id"]
    api.post("/label-queues", name="sample", experiment=experiments[2], rubric=[{"name": "good", "rubric": OWNED}])
    hold = pending_hold(api)["id"]
    sweep = api.post("/evals/answers/sweeps", grid={"prompts.system": [OWNED, "Other"]})["id"]
    api.get(f"/sweeps/{sweep}", wait=60)
    add_monitor(api, name="guard")
    api.post("/agents/agent/alerts", name="health", monitor="guard")
    candidate = api.add_version(agent.url, config={"prompts": {"system": "Candidate"}})["version"]
    rollout = api.post("/agents/agent/rollouts", version=candidate, share=0.5, monitor="guard")["id"]
    api.post(f"/rollouts/{rollout}/cancel")
    api.patch("/agents/agent", require_passing_tests=True)
    api.post("/schedules", name="nightly", eval="answers", cron="0 3 29 2 *")
    api.post("/invitations", name="guest", role="viewer")
    api.post("/webhooks", name="hook", url=serve(dict).url)
    document = add_document(api, f"{OWNED}.txt", OWNED)["id"]
    generation = generate(api, count=1)["id"]
    return {
        "document": [document],
        "generation": [generation],
        "case": [1],
        "agent": ["agent"],
        "version": [1],
        "dataset": ["cases"],
        "item": [1],
        "name": ["answers"],
        "evaluator": ["right"],
        "model": ["judge"],
        "monitor": [add_monitor(api, sample=0)["name"]],
        "backfill": [api.post(f"{MONITOR}/backfills", since="2020-01-01")["id"]],
        "schedule": ["nightly"],
        "webhook": ["hook"],
        "conversation": [conversation],
        "test": tests,
        "check": ["check-2-1"],
        "hold": [hold],
        "experiment": experiments,
        "snapshot": [snapshot],
        "sweep": [sweep],
        "rollout": [rollout],
        "alert": ["health"],
        "incident": [0],
        "proposal": [api.post("/agents/agent/proposals", tests=[NEW_TEST | {"name": OWNED}])["id"]],
        "file": [api.ok("POST", "/files", content=OWNED.encode())["id"]],
        "run": [api.post("/agents/agent/runs", input=OWNED)["id"], f"{experiments[0]}-run-1", judged["id"]],
        "score": [label],
        "queue": ["sample"],
        "position": [1],
        "span": ["gateway-1"],
        "token_id": [api.post("/tokens", name=OWNED, role="viewer")["id"]],
        "invitation": [each["id"] for each in api.every("/invitations")],
        # No such rows are made here; the tests of their own features cover them.
        **{name: [0] for name in ("person", "endpoint", "candidate", "delivery", "key", "call", "mark", "trial")},
        "import_id": [0],
    }


@pytest.fixture
def world(api, serve):
    values = furnish(api, serve)
    yield values
    api.post(f"/experiments/{values['experiment'][-1]}/cancel")


def test_every_route_has_a_rule(server):
    routes = set(routes_of(server))
    new, gone = sorted(routes - RULES.keys()), sorted(RULES.keys() - routes)
    assert not new, f"In tests/api/routes.py, add the least role that may call each of {new}."
    assert not gone, f"Take these out of tests/api/routes.py, since the API no longer has them: {gone}."


def test_every_route_admits_exactly_its_roles(api, server):
    callers = {role: api.as_role(role) for role in ALLOWED["viewer"]}
    callers |= {"no token": Api(api.url, None), "a wrong token": Api(api.url, "sw_wrong")}
    wrong = []
    for (method, path), (who, caller) in itertools.product(routes_of(server), callers.items()):
        rule = RULES.get((method, path), "anyone")
        # Nothing has this name or id, and no route takes this body, so a request that is admitted changes nothing.
        body = None if method in ("GET", "DELETE") else {"no such field": 1}
        status = caller.send(method, PARAMETER.sub("0", path), body).status_code
        if rule == "anyone":
            right = status < 500
        elif rule in ("gateway", "cookie") or who not in ALLOWED:
            right = status == 401 or (rule == "cookie" and status == 403)
        else:
            right = status not in (401, 403) and status < 500 if who in ALLOWED[rule] else status == 403
        if not right:
            wrong.append(f"{method} {path} ({rule}) answered {status} to {who}")
    assert wrong == []


def test_another_environment_reaches_nothing(api, server, serve, world):
    """One stranger owns nothing. The other has an agent and a dataset of the same names."""
    empty, namesake = server.new_environment(), server.new_environment()
    namesake.add_eval(serve(lambda _: {"output": 1}).url, [{"input": 1}])
    routes = [route for route in routes_of(server) if RULES.get(route) in ALLOWED]
    lasting = [url for method, path in routes if method == "GET" and STILL.search(path) for url in filled(path, world)]
    before = [api.send("GET", url).text for url in lasting]
    wrong = []
    for stranger, (method, path) in itertools.product((empty, namesake), routes):
        for url in filled(path, world):
            reply = send(stranger, method, path, url)
            reached = stranger is empty and PARAMETER.search(path) and reply.status_code not in (404, 422)
            if reached or reply.status_code >= 500 or OWNED in reply.text or SECRET in reply.text:
                wrong.append(f"{method} {url} answered {reply.status_code}")
    assert wrong == []
    assert [api.send("GET", url).text for url in lasting] == before


def test_no_route_gives_held_out_content_to_a_builder(api, server, world):
    builder = api.as_role("builder")
    queries = [{}, {"with": world["experiment"][0]}, {"outcome": "error"}, {"item": 2}, {"score": "check-2-1"}]
    queries += [
        {"score": "unknown"},
        {"flaky": True},
        {"status": "all"},
        {"version": 1},
        {"by": "mode"},
        {"agent": "agent"},
    ]

    def telling(caller, methods):
        found = set()
        for (method, path), parameters in routes_of(server).items():
            urls = filled(path, world) if method in methods else ()
            for url, query in itertools.product(urls, [each for each in queries if each.keys() <= parameters]):
                text = send(caller, method, path, url, params=query).text
                if any(sign in text for sign in (SECRET, str(FIGURE), str(FIGURE * 3), "check-2-1")):
                    found.add(f"{method} {path}")
        return found

    assert len(telling(api, {"GET"})) >= 10, "The walk must be able to find what it looks for."
    assert telling(builder, {"GET", "POST", "PUT", "PATCH", "DELETE"}) == set()

    runs = builder.every(f"/experiments/{world['experiment'][0]}/runs")
    assert [run["outcome"] for run in runs] == ["passed", "failed", "failed", "failed", "passed", "passed"]
    assert [run["sealed"] for run in runs] == [False, *[True] * 5]
    assert builder.every(f"/experiments/{world['experiment'][0]}/runs", outcome="error") == []
    assert builder.get("/agents/agent/tests/2")["latest"]["result"] == "failed"
