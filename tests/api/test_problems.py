"""Bad requests get a problem that names the cause."""

import httpx
import pytest

from shipworthy import Client
from tests.support.api import EXACT

JSON = {"Content-Type": "application/json"}
URL = "http://127.0.0.1:1"


def version(**fields):
    return {"target": {"kind": "http", "url": URL}, **fields}


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("/datasets", {"name": "fine", "colour": "red"}, "colour"),
        ("/datasets", {"name": "a/b"}, "name"),
        ("/datasets", {"name": "a\x00"}, "name"),
        ("/datasets", {"name": "\ud800"}, "name"),
        ("/tokens", {"name": "x", "role": "root"}, "role"),
        ("/models", {"name": "m", "model": "x", "api_base": "file:///tmp"}, "api_base"),
        ("/models", {"name": "m", "model": "x", "api_base": "http://user:word@127.0.0.1"}, "api_base"),
        ("/models", {"name": "m", "model": "x", "input_price": -1}, "input_price"),
        ("/agents/agent/versions", version(capabilities=[{"name": "a"}, {"name": "a"}]), "capabilities.1.name"),
        (
            "/agents/agent/versions",
            version(capabilities=[{"name": "a", "input_schema": 5}]),
            "capabilities.0.input_schema",
        ),
        ("/evaluators", {**EXACT, "config": {"fields": "all", "mode": "fuzzy"}}, "config.mode"),
        (
            "/evaluators",
            {"name": "j", "kind": "ai_judge", "config": {"model": "m", "criteria": [{"name": "a", "rubric": "b"}]}},
            "config.model",
        ),
        ("/evals", {"name": "e", "agent": "agent", "dataset": "missing"}, "dataset"),
        ("/evals", {"name": "e", "agent": "agent", "dataset": "cases", "repeats": 11}, "repeats"),
        ("/evals", {"name": "e", "agent": "agent", "dataset": "cases", "repeats": True}, "repeats"),
        ("/evals", {"name": "e", "agent": "agent", "dataset": "cases", "evaluators": ["none"]}, "evaluators.0"),
        ("/evals", {"name": "e", "agent": "agent", "dataset": "cases", "capability": "other"}, "capability"),
        (
            "/evals",
            {"name": "e", "agent": "agent", "dataset": "cases", "mapping": {"expected": "x"}},
            "mapping.expected",
        ),
    ],
)
def test_an_invalid_field_is_named(api, path, body, field):
    api.add_agent(URL)
    api.post("/datasets", name="cases")

    assert api.refused(422, "POST", path, body)["errors"][0]["field"] == field


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "line 1"),
        ('{"name": NaN}', "NaN"),
        ('{"name": 1e400}', "1e400"),
        ("[" * 10**6, "nested"),
        ("[" * 101 + "]" * 101, "nested"),
    ],
    ids=["syntax", "nan", "infinite", "very deep", "deep"],
)
def test_a_body_that_is_not_json_says_why(api, text, cause):
    assert cause in api.refused(422, "POST", "/datasets", content=text, headers=JSON)["detail"]


@pytest.mark.parametrize("name", ["हिंदी", "ผู้ช่วย", "cafe\u0301"])
def test_a_name_may_be_in_any_script(api, name):
    api.post("/datasets", name=name)

    assert api.get(f"/datasets/{name}")["name"] == name


def test_the_client_takes_the_address_of_the_api_too(api):
    assert list(Client(f"{api.url}/api/v1/", api.token).datasets.list()) == []


def test_other_refusals(api):
    api.post("/datasets", name="cases")

    api.refused(409, "POST", "/datasets", {"name": "cases"})
    api.refused(404, "GET", "/nowhere")
    api.refused(422, "GET", "/datasets?limit=1001")
    api.refused(422, "GET", "/datasets?cursor=abc")
    api.refused(422, "GET", "/datasets/a%00b")
    api.refused(413, "POST", "/datasets", content=b" " * (32 * 2**20 + 1), headers=JSON)
    assert "Content-Type" in api.refused(422, "POST", "/datasets", content='{"name": "x"}')["detail"]


def test_the_api_reference_loads_nothing_from_another_host(server):
    page = httpx.get(f"{server.url}/docs").text

    assert "//" not in page.replace("\n", "").split("<script>")[0]
    assert httpx.get(f"{server.url}/docs/assets/swagger-ui-bundle.js").is_success
    assert "/api/v1/evals/{name}/experiments" in httpx.get(f"{server.url}/openapi.json", timeout=60).json()["paths"]
