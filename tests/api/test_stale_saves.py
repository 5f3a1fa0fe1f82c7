"""A save that rests on a stale read is refused, and says what has changed."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from jinja2 import Environment, nodes

from shipworthy import Client
from shipworthy.errors import ApiError
from tests.api.routes import routes
from tests.support.api import Api, etag, numbered
from tests.support.conversations import add_parrot, add_test, ask, run_tests, says
from tests.support.data import ROOT
from tests.support.judges import config, judged_eval, mark_all, try_config
from tests.support.monitors import MONITOR, add_monitor
from tests.support.stand_ins import echo

TEMPLATES = ROOT / "web" / "templates"
URL = "http://127.0.0.1:9/never-called"
# Routes that replace something without `@edits`, each with the reason that no read can be stale.
EDIT_NO_READ = {
    ("PUT", "/agents/{agent}/endpoints"): "renews a host's own lease",
    ("PUT", "/evaluators/{evaluator}/endpoints"): "renews a host's own lease",
    ("PUT", "/agents/{agent}/tests"): "the file is the truth for its own tests",
    ("PUT", "/gateway/memory/{key:path}"): "the agent's own",
    ("DELETE", "/gateway/memory/{key:path}"): "the agent's own",
}


def test_every_route_that_edits_takes_a_precondition():
    """A DELETE needs one where the same thing can be edited."""
    every = routes()
    editable = {path for method, path in every if method in ("PUT", "PATCH") and path != "/marks"}
    editing = {route for route in every if route[0] in ("PUT", "PATCH", "DELETE") and route[1] in editable}
    assert {route for route in editing if not every[route].edited} == set(EDIT_NO_READ), "Add `@edits` to the route."


def test_every_form_that_edits_says_what_it_read():
    calls = [
        (f"{path.name}:{call.lineno}", {keyword.key for keyword in call.kwargs})
        for path in TEMPLATES.rglob("*.html")
        for call in Environment(autoescape=True).parse(path.read_text()).find_all(nodes.Call)
        for argument in call.args
        for text in (argument, *argument.find_all(nodes.Const))
        if isinstance(text, nodes.Const) and re.match("(PUT|PATCH) ", str(text.value))
    ]
    assert [place for place, keywords in calls if "read" not in keywords] == [], "Pass `read=` to the form."
    # None is written in a way that the search above would miss.
    files = [*TEMPLATES.rglob("*.html"), *(TEMPLATES.parent / "static").rglob("*.js")]
    assert sum(len(re.findall(r"""["'`](PUT|PATCH)\b""", path.read_text())) for path in files) == len(calls) > 10


@pytest.fixture(scope="module")
def furnished(server):
    api = server.new_environment()
    api.add_eval(URL, numbered(1), version={"config": {"prompts": {"system": "Hi"}}})
    api.add_model(URL)
    add_test(api, says("hello"))
    api.put("/datasets/cases/collect-rule", agent="agent")
    api.post("/webhooks", name="hook", url=URL, events=["experiment.regressed"])
    api.post("/schedules", name="yearly", eval="answers", cron="@yearly")
    add_monitor(api)
    return api


MODEL = {"model": "openai/stand-in", "api_base": URL}
TEST = "/agents/agent/tests/1"


@pytest.mark.parametrize(
    ("method", "path", "theirs", "mine", "field"),
    [
        ("PATCH", "/datasets/cases/items/1", {"expected": "theirs"}, {"expected": "mine"}, "expected"),
        ("PATCH", "/datasets/cases", {"item_schema": {"type": "object"}}, {"item_schema": None}, "item_schema"),
        ("PATCH", "/evaluators/right", {"config": {"fields": ["a"]}}, {"config": {"fields": ["b"]}}, "config"),
        ("PATCH", "/evals/answers", {"repeats": 2}, {"repeats": 3}, "repeats"),
        ("PATCH", "/agents/agent", {"requests_per_minute": 5}, {"requests_per_minute": 6}, "requests_per_minute"),
        ("PATCH", TEST, {"says": ["theirs"]}, {"says": ["mine"]}, "says"),
        ("PATCH", "/webhooks/hook", {"url": f"{URL}/theirs"}, {"url": f"{URL}/mine"}, "url"),
        ("PATCH", "/schedules/yearly", {"cron": "0 1 1 6 *"}, {"cron": "0 2 1 6 *"}, "cron"),
        ("PATCH", MONITOR, {"sample": 0.5}, {"sample": 0.1}, "sample"),
        ("PUT", "/models/judge", MODEL | {"input_price": 1}, MODEL | {"input_price": 2}, "input_price"),
        ("PUT", "/datasets/cases/collect-rule", {"agent": "agent", "to": "draft"}, {"agent": "agent"}, "to"),
    ],
)
def test_a_stale_save_is_refused_and_names_the_change(furnished, method, path, theirs, mine, field):
    api, read = furnished, etag(furnished, path)
    saved = api.send(method, path, theirs, headers={"If-Match": read})

    problem = api.refused(412, method, path, mine, headers={"If-Match": read})

    assert problem["changes"] == [{"field": field, "current": theirs[field]}]
    assert api.get(path)[field] == theirs[field]
    assert saved.headers["ETag"] == etag(api, path) == f'"{problem["etag"]}"'
    assert api.ok(method, path, mine, headers={"If-Match": f"W/{etag(api, path)}"})[field] != theirs[field]


def test_a_check_and_a_removal_rest_on_the_read_of_their_test(api, serve):
    api.add_agent(serve(lambda _: {"output": "hello"}).url)
    add_test(api, says("hello"))
    [check] = api.get(TEST)["checks"]
    path, read = f"{TEST}/checks/{check['id']}", {"If-Match": etag(api, TEST)}
    run_tests(api)
    api.ok("PATCH", path, {"value": "theirs"}, headers=read)  # A new result is no edit.

    [change] = api.refused(412, "PATCH", path, {"value": "mine"}, headers=read)["changes"]

    assert (change["field"], change["current"][0]["value"]) == ("checks", "theirs")
    api.refused(412, "DELETE", path, headers=read)
    api.refused(412, "DELETE", TEST, headers=read)
    api.as_role("builder").refused(403, "DELETE", TEST, headers=read)


def test_a_role_that_was_just_changed_is_not_changed_back(server, api):
    link = api.post("/invitations", name="Ada", role="admin")["url"].rpartition("/")[2]
    joining = {"link": link, "email": f"{link[-8:].lower()}@example.com", "password": "a long password"}
    Api(server.url, None).ok("POST", "/session/join", joining, headers={"X-Requested-With": "x"})
    path = f"/people/{api.every('/people')[0]['id']}"
    read = {"If-Match": etag(api, path)}
    api.patch(path, role="viewer")

    problem = api.refused(412, "PATCH", path, {"role": "member"}, headers=read)

    assert problem["changes"] == [{"field": "role", "current": "viewer"}]


def test_of_saves_from_one_read_at_the_same_moment_one_wins(api):
    api.add_dataset(numbered(1))
    path = "/datasets/cases/items/1"
    read = {"If-Match": etag(api, path)}
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda n: api.send("PATCH", path, {"expected": n}, headers=read), range(1, 9)))

    assert sorted(reply.status_code for reply in replies) == [200] + [412] * 7
    assert api.get(path) == next(reply.json() for reply in replies if reply.is_success)


def test_a_read_that_found_nothing_is_stale_once_there_is_something(api):
    api.add_eval(URL, numbered(1))
    path, rule, nothing = "/datasets/cases/collect-rule", {"agent": "agent"}, {"If-None-Match": "*"}
    read = {"If-Match": api.send("PUT", path, rule, headers=nothing).headers["ETag"]}
    api.refused(412, "PUT", path, rule, headers=nothing)
    api.delete(path)

    assert api.refused(412, "PUT", path, rule, headers=read)["etag"] is None
    api.refused(422, "POST", "/datasets/cases/publish", headers=read)


def test_builders_fix_does_not_undo_an_edit_that_it_never_saw(api, serve):
    add_parrot(api, serve, {"reason": "It was rude.", "prompts": {"system": "Hello!"}})
    add_test(api, says("hello"))
    run_tests(api)
    accept, draft = f"/agents/agent/proposals/{ask(api, 'fix')['id']}/accept", "/agents/agent/draft"
    earlier = {"If-Match": etag(api, draft)}
    api.patch(draft, config={"prompts": {"system": "Theirs.", "other": "Kept."}})

    problem = api.refused(409, "POST", accept)

    [change] = problem["changes"]
    assert (change["before"]["system"], change["current"]["system"]) == ("Go away.", "Theirs.")
    api.refused(412, "POST", accept, headers=earlier)
    assert api.get(draft)["config"]["prompts"]["system"] == "Theirs."
    api.ok("POST", accept, headers={"If-Match": problem["etag"]})
    assert api.get(draft)["config"]["prompts"] == {"system": "Hello!", "other": "Kept."}


def test_builders_fix_goes_in_beside_edits_to_other_keys(api, serve):
    add_parrot(api, serve, {"reason": "It was rude.", "prompts": {"system": "Hello!"}})
    add_test(api, says("hello"))
    run_tests(api)
    fix = ask(api, "fix")
    api.patch("/agents/agent/draft", config={"prompts": {"other": "Kept."}})

    api.post(f"/agents/agent/proposals/{fix['id']}/accept")

    assert api.get("/agents/agent/draft")["config"]["prompts"] == {"system": "Hello!", "other": "Kept."}


def test_a_trial_and_a_mark_remember_what_they_rest_on(api, serve):
    judged_eval(api, serve, count=2)
    experiment, client = api.run(), Client(api.url, api.token)
    mark_all(api, experiment, lambda _: True)
    trial = try_config(api, config=config("Be strict."))
    assert (trial["saved_config"], trial["evaluator_etag"]) == (config(), client.evaluators.get("tone")["etag"])
    with pytest.raises(ApiError, match="should_pass"):
        client.agreement.mark(api.runs(experiment)[0]["id"], "good", right=False, etag="")
    api.patch("/evaluators/tone", config=config("Theirs."))

    with pytest.raises(ApiError) as refusal:
        client.evaluators.change("tone", trial["config"], etag=trial["evaluator_etag"])

    assert (refusal.value.status, api.get("/evaluators/tone")["config"]) == (412, config("Theirs."))


def test_the_client_notices_an_edit_that_an_import_made(api, serve, tmp_path):
    api.add_eval(serve(echo).url, [])
    client, file = Client(api.url, api.token), tmp_path / "cases.jsonl"
    file.write_text('{"id": "a", "input": 1, "expected": "first"}')
    client.datasets.import_file("cases", file)
    item = client.datasets.item("cases", 1)
    item = client.datasets.change_item("cases", 1, etag=item["etag"], expected="second")
    client.datasets.import_file("cases", file)

    with pytest.raises(ApiError, match="changed since you read it, in expected"):
        client.datasets.change_item("cases", 1, etag=item["etag"], expected="third")
