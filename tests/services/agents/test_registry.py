"""Versions, models and evaluators."""

from tests.support.api import EXACT

URL, MOVED = "http://127.0.0.1:1", "http://127.0.0.1:2"


def test_a_version_is_known_by_its_content(api):
    config = {"params": {"a": 1, "b": 2}}
    first = api.add_agent(URL, image="one", config=config)

    same = api.add_version(MOVED, image="one", config={"params": {"b": 2, "a": 1}})
    other_config = api.add_version(URL, image="one", config={"params": {"a": True, "b": 2}})
    by_url = [api.add_version(url, config=config)["version"] for url in (URL, MOVED, URL)]

    assert [(each["version"], each["status"]) for each in (first, same, other_config)] == [
        (1, "live"),
        (1, "live"),
        (2, "candidate"),
    ]
    assert by_url == [3, 4, 3]


def test_pointing_a_model_name_elsewhere_changes_the_fingerprint(api):
    api.post("/models", name="prod/main:0", model="openai/one", api_key="sk-1")
    config = {"models": {"main": "prod/main:0"}}
    api.add_agent(URL, config=config)

    api.put("/models/prod/main:0", model="openai/two")

    assert api.add_version(URL, config=config)["version"] == 2


def test_only_a_real_edit_raises_an_evaluators_version(api):
    api.post("/evaluators", **EXACT)

    versions = [
        api.patch("/evaluators/right", config={"fields": fields})["version"] for fields in ("all", ["a"], ["a"])
    ]

    assert versions == [1, 2, 2]
