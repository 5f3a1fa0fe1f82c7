"""A rollback goes to the version that was meant, or nowhere."""

import pytest

URL, ROLLBACK = "http://127.0.0.1:1", "/agents/agent/rollback"


def release(api, image):
    api.post(f"/agents/agent/versions/{api.add_version(URL, image=image)['version']}/promote")


def history(api):
    return [each["version"] for each in api.every("/agents/agent/deployments")]


def test_two_people_who_roll_back_to_one_version_get_that_version(api):
    api.add_agent(URL, image="one")
    release(api, "two")
    assert [api.post(ROLLBACK, to=1)["version"] for _ in range(2)] == [1, 1]
    assert history(api) == [1, 2, 1]
    assert api.ok("POST", ROLLBACK)["version"] == 2


@pytest.mark.parametrize(("to", "status"), [(1, 409), (4, 409), (5, 422), (0, 422)])
def test_a_version_that_is_not_the_previous_one_changes_nothing(api, to, status):
    api.add_agent(URL, image="one")
    release(api, "two")
    release(api, "three")
    api.add_version(URL, image="a candidate")
    api.refused(status, "POST", ROLLBACK, {"to": to})
    assert history(api) == [3, 2, 1]
