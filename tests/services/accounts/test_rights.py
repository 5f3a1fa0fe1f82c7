"""A token never outlasts its owner's rights, an invitation gives the role that it names, and memory is no builder's."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import PASSWORD, Api, Browser
from tests.support.production import gateway, invoke

ROLES = ("viewer", "builder", "member", "admin")


class Person(Browser):
    def __init__(self, api, role="admin"):
        super().__init__(api.url)
        self.url, self.email = api.url, f"{os.urandom(6).hex()}@example.com"
        self.join(api, role, self.email).raise_for_status()
        self.path = f"/people/{api.every('/people')[-1]['id']}"

    def token(self, role):
        return Api(self.url, self.post("/tokens", json={"name": role, "role": role}).json()["token"])


def works(token):
    return token.send("GET", "/me").status_code == 200


def test_removing_a_person_revokes_their_tokens_and_those_made_with_them(api, server):
    person, colleague, elsewhere = Person(api), Person(api), server.new_environment()
    own, colleagues = person.token("admin"), colleague.token("member")
    derived, invitation = own.as_role("viewer"), own.post("/invitations", name="a way back", role="admin")["url"]
    person.join(elsewhere, "admin", person.email)
    kept = person.token("admin")
    assert [each["owner"] for each in api.every("/tokens")] == [None, person.email, colleague.email, person.email]
    assert [each["tokens"] for each in api.every("/people")] == [2, 1]
    assert colleague.email in colleague.get(f"{api.url}/e/{api.get('/me')['environment']}/settings/tokens").text
    own.refused(409, "DELETE", person.path)

    api.delete(person.path)

    assert [works(each) for each in (own, derived, colleagues, kept, api)] == [False, False, True, True, True]
    assert person.use("join", invitation, email=person.email, password=PASSWORD).status_code == 404
    person.join(api, "admin", person.email)
    assert not works(own)


@pytest.mark.parametrize(
    ("role", "kept"),
    [("admin", ROLES), ("member", ROLES[:3]), ("builder", ("builder",)), ("viewer", ("viewer",))],
)
def test_a_person_keeps_only_the_tokens_that_their_new_role_includes(api, role, kept):
    person = Person(api)
    tokens = {each: person.token(each) for each in ROLES}

    assert api.patch(person.path, role=role)["tokens"] == len(kept)

    assert tuple(each for each in ROLES if works(tokens[each])) == kept


def test_no_token_is_made_behind_a_removal(api):
    person = Person(api)
    own = person.token("admin")

    def keep_making():
        while own.send("POST", "/tokens", {"name": "spare", "role": "admin"}).is_success:
            pass

    with ThreadPoolExecutor() as pool:
        for _ in range(4):
            pool.submit(keep_making)
        own.as_role("admin")
        api.delete(person.path)
        # Ends the loops if the removal did not.
        left = [each for each in api.every("/tokens") if each["owner"] and not each["revoked_at"]]
        for each in left:
            api.delete(f"/tokens/{each['id']}")

    assert left + [each for each in api.every("/tokens") if each["owner"] and not each["revoked_at"]] == []


def test_tokens_can_be_revoked_once_no_admin_token_is_left(api):
    first, second = Person(api), Person(api)
    first.token("admin"), second.token("member")
    unowned, _, members = (each["id"] for each in api.every("/tokens"))
    second.delete(f"/tokens/{unowned}").raise_for_status()
    second.delete(first.path).raise_for_status()

    assert second.delete(f"/tokens/{members}").status_code == 200


def test_an_invitation_gives_its_role_to_someone_who_already_belongs(api):
    person = Person(api, "viewer")

    person.join(api, "admin", person.email).raise_for_status()

    assert person.get("/me").json()["role"] == "admin"


@pytest.mark.parametrize(("held", "offered"), [("admin", "viewer"), ("viewer", "builder")])
def test_an_invitation_that_would_take_rights_away_is_refused_and_stays_unused(api, held, offered):
    person = Person(api, held)

    refusal = person.join(api, offered, person.email)

    assert (refusal.status_code, person.get("/me").json()["role"]) == (409, held)
    assert f"already have the role {held}" in refusal.json()["detail"]
    assert [each["role"] for each in api.every("/invitations")] == [offered]


def test_a_builder_cannot_read_production_memory(api, serve):
    def behave(call):
        gateway(call, "PUT", "/memory/said", {"value": call["input"]}).raise_for_status()
        return {"output": "Noted."}

    api.add_agent(serve(behave).url)
    invoke(api, "My order is 7.", session="s")

    assert [each["value"] for each in api.as_role("viewer").every("/agents/agent/memory")] == ["My order is 7."]
    api.as_role("builder").refused(403, "GET", "/agents/agent/memory")


def test_only_an_invitation_can_be_withdrawn(api):
    api.post("/invitations", name="guest", role="viewer")
    api.post("/sign-in-links")
    [invitation] = api.every("/invitations")

    api.refused(404, "DELETE", f"/invitations/{invitation['id'] + 1}")
    api.ok("DELETE", f"/invitations/{invitation['id']}")

    assert api.every("/invitations") == []
