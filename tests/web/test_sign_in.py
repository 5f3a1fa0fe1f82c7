"""Accounts, links and sessions."""

import os

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.api import PASSWORD, Browser
from tests.support.server import Server


@pytest.fixture
def email():
    return f"{os.urandom(6).hex()}@example.com"


def test_an_invited_person_joins_signs_out_and_comes_back_to_a_shared_page(tab, new_tab, email):
    tab.go("/settings/people")
    tab.press("Invite someone")
    tab.field("Whom it is for").fill("A colleague")
    tab.field("Role").select_option("admin")
    tab.check("invite")
    tab.press("Create the link")
    expect(tab.field("The secret")).to_be_visible()
    link, guest = tab.field("The secret").input_value(), new_tab()

    guest.page.goto(link)
    guest.field("Email").fill(email)
    guest.field("Password").fill("short")
    guest.press("Continue")
    expect(guest.page.locator(".field .problem")).to_have_text("It should have at least 10 characters.")
    guest.check("join")
    guest.field("Password").fill(PASSWORD)
    guest.submit("Continue")
    guest.page.locator(".upward summary").click()
    guest.submit("Sign out", guest.page)

    guest.page.goto(f"{tab.base}/settings/tokens")
    expect(guest.page.get_by_role("heading", level=1)).to_have_text("Sign in")
    guest.check("sign-in")
    guest.field("Email").fill(email.upper())
    guest.field("Password").fill(PASSWORD)
    guest.submit("Sign in")
    assert guest.page.url == f"{tab.base}/settings/tokens"
    guest.check("tokens")
    assert guest.page.goto(link).status == 404
    expect(tab.go("/settings/people").get_by_role("row", name=email)).to_be_visible()


def test_a_tokens_link_opens_its_page_once_and_ends_with_the_token(api, new_tab):
    second, guest = api.as_role("admin"), new_tab()
    link = second.post("/sign-in-links", page="settings/account")["url"]

    guest.page.goto(link)
    expect(guest.page.get_by_role("heading", level=1)).to_have_text("Settings")
    assert guest.page.url.endswith("/settings/account")
    guest.check("account")
    assert Browser(api.url).use("link", link).status_code == 404
    api.as_role("member").refused(403, "POST", "/sign-in-links")

    api.delete(f"/tokens/{api.every('/tokens')[1]['id']}")
    guest.page.reload()
    assert "/sign-in" in guest.page.url


def test_a_session_has_its_role_in_each_environment_and_none_elsewhere(server, api, email):
    browser, other = Browser(api.url), server.new_environment()
    browser.join(api, "viewer", email)
    assert browser.post("/datasets", json={"name": "d"}).status_code == 403
    assert browser.get("/me", params={"environment": "default"}).status_code == 403

    assert browser.join(other, "member", email, "not their password").status_code == 422
    browser.join(other, "member", email)
    assert browser.post("/datasets", json={"name": "d"}).status_code == 201
    assert (len(other.every("/datasets")), api.every("/datasets")) == (1, [])

    person = other.every("/people")[0]["id"]
    other.refused(403, "POST", f"/people/{person}/reset-link")
    other.delete(f"/people/{person}")
    assert browser.get("/datasets").status_code == 403


def test_a_write_with_the_cookie_must_come_from_our_pages(api, email):
    browser = Browser(api.url)
    browser.join(api, "admin", email)

    assert browser.post("/datasets", json={"name": "d"}, headers={"Sec-Fetch-Site": "same-site"}).status_code == 403
    del browser.headers["X-Requested-With"]
    assert browser.post("/datasets", json={"name": "d"}).status_code == 403
    assert browser.post("/session", json={"email": email, "password": PASSWORD}).status_code == 403
    assert browser.get("/datasets").json()["items"] == []


def test_the_cookie_is_secure_behind_https(api, email):
    browser, credentials = Browser(api.url), {"email": email, "password": PASSWORD}
    plain = browser.join(api, "viewer", email).headers["set-cookie"]
    proxied = browser.post("/session", json=credentials, headers={"X-Forwarded-Proto": "https"}).headers["set-cookie"]

    assert "HttpOnly" in plain and "SameSite=lax" in plain and "Secure" not in plain
    assert "Secure" in proxied


def test_guessing_is_throttled_and_a_reset_signs_out_everywhere(server, api, email):
    browser, other = Browser(api.url), Browser(api.url)
    browser.join(api, "viewer", email)

    guesses = [other.post("/session", json={"email": email, "password": guess}) for guess in [*"0123456789", PASSWORD]]
    assert [guess.status_code for guess in guesses] == [401] * 10 + [429]
    assert server.sql("SELECT password_hash FROM accounts WHERE email = %s", email)[0][0].startswith("$argon2id$")

    link, spare = (api.post(f"/people/{api.every('/people')[0]['id']}/reset-link")["url"] for _ in range(2))
    other.use("reset", link, password="another password")
    again = {"link": spare.rpartition("/")[2], "password": "yet another password"}
    assert browser.post("/session/reset", json=again).status_code == 404
    assert browser.get("/me").status_code == 401
    assert browser.post("/session", json={"email": email, "password": "another password"}).status_code == 204


@pytest.mark.parametrize("wanted", ["//example.com", "https://example.com/e/x", "javascript:alert(1)"])
def test_signing_in_leads_only_to_our_pages(server, wanted):
    page = httpx.get(f"{server.url}/sign-in", params={"next": wanted}, trust_env=False)
    assert 'data-then="/"' in page.text
    assert "default-src 'none'" in page.headers["content-security-policy"]


def test_the_first_admins_link_lasts_until_there_is_an_account(tmp_path, email):
    with Server(tmp_path, model_workers=0) as fresh:
        file, browser = tmp_path / "first-admin-link", Browser(fresh.url)
        link = file.read_text().strip()
        assert link.startswith(fresh.url) and file.stat().st_mode & 0o777 == 0o600

        browser.use("join", link, email=email, password=PASSWORD)
        browser.post("/environments", params={"environment": "default"}, json={"name": "staging"})

        assert browser.get("/me", params={"environment": "staging"}).json()["role"] == "admin"
        assert not file.exists()
        assert browser.use("join", link, email=f"2{email}", password=PASSWORD).status_code == 404


@pytest.mark.parametrize("loss", ["removed", "demoted", "revoked"])
def test_an_invitation_ends_when_its_issuer_is_no_longer_an_admin(api, email, loss):
    person, body = Browser(api.url), {"name": "a way back in", "role": "admin"}
    if loss == "revoked":
        link = api.as_role("admin").post("/invitations", **body)["url"]
        api.delete(f"/tokens/{api.every('/tokens')[-1]['id']}")
    else:
        person.join(api, "admin", email)
        link, path = person.post("/invitations", json=body).json()["url"], f"/people/{api.every('/people')[0]['id']}"
        api.delete(path) if loss == "removed" else api.patch(path, role="member")

    assert Browser(api.url).use("join", link, email=f"new-{email}", password=PASSWORD).status_code == 404
