"""The draft, and which version is live."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import numbered
from tests.support.stand_ins import echo

DRAFT = "/agents/agent/draft"
CONFIG = {"prompts": {"system": "Be brief."}, "params": {"top": 1}}


@pytest.fixture
def url(api, serve):
    address = serve(echo).url
    api.add_eval(address, numbered(1), version={"image": "one", "config": CONFIG})
    return address


def statuses(api):
    return [version["status"] for version in api.every("/agents/agent/versions")]


def test_an_untouched_draft_follows_live_and_publishes_nothing(api, url):
    api.add_version(url, image="two")
    api.post("/agents/agent/versions/2/promote")

    draft = api.get(DRAFT)

    assert (draft["image"], draft["changes"], draft["version"]) == ("two", [], 2)
    assert api.post("/agents/agent/publish")["version"] == 2
    assert len(api.every("/agents/agent/deployments")) == 2


def test_edits_move_on_top_of_what_goes_live(api, url):
    api.as_role("member").patch(DRAFT, config={"prompts": {"system": "Be kind."}})
    api.add_version(url, image="two", config=CONFIG | {"params": {"top": 2}})
    api.post("/agents/agent/versions/2/promote")

    assert api.get(DRAFT)["changes"] == ["prompts.system"]
    published = api.post("/agents/agent/publish")

    assert (published["version"], published["status"], published["image"]) == (3, "live", "two")
    assert published["config"] == {"models": {}, "prompts": {"system": "Be kind."}, "params": {"top": 2}}
    api.post("/agents/agent/rollback")
    assert api.get(DRAFT)["changes"] == []
    record = [(each["action"], each["version"], each["by"]) for each in api.every("/agents/agent/deployments")]
    assert record[:2] == [("rollback", 2, "admin"), ("publish", 3, "admin")]


def test_a_member_changes_the_config_only(api, url):
    member = api.as_role("member")

    for change in ({"image": "x"}, {"tools": []}, {"capabilities": []}, {"target": {"kind": "http", "url": url}}):
        member.refused(403, "PATCH", DRAFT, change)
    member.refused(403, "POST", "/agents/agent/publish")
    api.as_role("builder").refused(403, "PATCH", DRAFT, {})
    assert "remove.0" in member.refused(422, "PATCH", DRAFT, {"remove": ["top"]})["detail"]
    assert member.patch(DRAFT, remove=["params.top"])["config"]["params"] == {}
    member.delete(DRAFT)
    assert api.get(DRAFT)["changes"] == []


def test_a_draft_based_on_a_version_stays_there(api, url):
    api.add_version(url, image="two", config=CONFIG)
    api.add_version(url, image="three", config=CONFIG)
    api.patch(DRAFT, based_on=2)
    api.post("/agents/agent/versions/3/promote")

    draft = api.get(DRAFT)

    assert (draft["based_on"], draft["version"], draft["changes"]) == (2, 2, ["image"])
    api.refused(422, "PATCH", DRAFT, {"based_on": 9})


def test_a_published_target_is_called_with_its_secret_headers(api, url, serve):
    moved = serve(echo)
    draft = api.patch(DRAFT, image="two", target={"kind": "http", "url": moved.url, "headers": {"X-Key": "s3cret"}})
    api.post("/agents/agent/publish", fingerprint=draft["fingerprint"])
    api.patch(DRAFT, image="three")
    api.refused(409, "POST", "/agents/agent/publish", {"fingerprint": draft["fingerprint"]})
    api.post("/agents/agent/publish")

    assert api.run()["version"] == 3
    assert moved.headers[0]["X-Key"] == "s3cret"
    assert "s3cret" not in str(draft)


def test_promotions_at_once_leave_one_live_and_an_unbroken_record(api, url):
    numbers = [api.add_version(url, image=f"image {index}")["version"] for index in range(6)]

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda number: api.post(f"/agents/agent/versions/{number}/promote"), numbers))

    record = api.every("/agents/agent/deployments")
    assert (statuses(api).count("live"), statuses(api).count("previous")) == (1, 1)
    assert [each["replaced"] for each in record] == [*(each["version"] for each in record[1:]), None]
