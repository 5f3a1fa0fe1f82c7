"""Tokens and environments."""

import stat

from tests.support.api import Api, numbered
from tests.support.stand_ins import echo


def test_the_first_token_is_private_and_only_its_hash_is_stored(server):
    assert stat.S_IMODE((server.home / "token").stat().st_mode) == 0o600
    assert server.admin.get("/me") == {"name": "admin", "role": "admin", "environment": "default"}
    assert server.token not in str(server.sql("SELECT * FROM tokens"))


def test_a_revoked_token_stops_working_and_the_last_admin_stays(api):
    member = api.as_role("member")
    admin_id, member_id = (token["id"] for token in api.every("/tokens"))
    member.get("/datasets")

    api.delete(f"/tokens/{member_id}")

    member.refused(401, "GET", "/datasets")
    api.refused(409, "DELETE", f"/tokens/{admin_id}")


def test_the_token_is_checked_before_the_body(server):
    headers = {"Content-Type": "application/json"}
    Api(server.url, None).refused(401, "POST", "/datasets", content="{", headers=headers)


def test_environments_share_nothing(server, api, serve):
    api.add_eval(serve(echo).url, numbered(1))
    experiment, other = api.run(), server.new_environment()

    for path in ["/agents/agent", "/datasets/cases/export", "/evals/answers", f"/experiments/{experiment['id']}/runs"]:
        other.refused(404, "GET", path)
    other.refused(404, "DELETE", f"/tokens/{api.every('/tokens')[0]['id']}")
    other.refused(403, "POST", "/environments", {"name": "mine"})
    assert [other.every(path) for path in ("/agents", "/datasets", "/evaluators", "/evals", "/experiments")] == [[]] * 5
    other.add_eval(serve(echo).url, numbered(2))
    assert other.run()["summary"]["items"] == 2
