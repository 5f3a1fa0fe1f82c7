"""A file's later parts may name what its earlier parts make, on the main branch and on any other."""

from tests.support.conversations import add_test, says
from tests.support.judges import judge
from tests.support.stand_ins import echo


def apply(api, url, branch, *tests, model="openai/one", evaluators=()):
    evals = [{"name": "answers", "dataset": "cases", "evaluators": list(evaluators)}]
    agent = {"name": "agent", "target": {"kind": "http", "url": url}}
    written = [{"name": name, "type": "simulated", "says": ["Hi"], "checks": [says("Hi")]} for name in tests]
    models = [{"name": "judge", "model": model, "api_base": url}]
    return api.post("/apply", origin="file", branch=branch, agent=agent, models=models, evals=evals, tests=written)


def pinned_version(api, applied):
    started = api.post(f"/snapshots/{applied['snapshot']}/evals/answers/experiments")
    api.post(f"/experiments/{started['id']}/cancel")
    return started["evaluators"][0]["version"]


def test_a_branchs_own_test_keeps_its_id_and_no_other_test_gets_it(api, serve):
    url = serve(echo).url
    api.add_dataset([{"input": 1}])
    assert apply(api, url, None, "shared")["tests"] == [1]

    first = apply(api, url, "fix", "own", "shared")
    assert first["tests"] == [2, 1]
    assert apply(api, url, "fix", "own", "shared")["snapshot"] == first["snapshot"]
    assert add_test(api, says("Hi")) == 3
    assert apply(api, url, "other", "newer", "own")["tests"] == [4, 2]
    assert [test["id"] for test in api.every("/agents/agent/tests")] == [1, 3]


def test_a_judge_gets_another_version_with_the_files_other_model(api, serve):
    url = serve(echo).url
    api.add_dataset([{"input": 1}])
    own = {"url": url, "evaluators": [judge()]}
    assert pinned_version(api, apply(api, branch="fix", **own)) == 0
    assert (api.every("/models"), api.every("/evaluators")) == ([], [])

    assert pinned_version(api, apply(api, branch=None, **own)) == 1
    assert pinned_version(api, apply(api, branch="fix", **own)) == 1
    assert pinned_version(api, apply(api, url, "fix", model="openai/two", evaluators=["tone"])) == 0
    assert api.get("/evaluators/tone")["version"] == 1
    assert pinned_version(api, apply(api, branch=None, model="openai/two", **own)) == 2
    assert api.get("/evaluators/tone")["version"] == 2
