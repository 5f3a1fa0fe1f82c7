"""The embedded Temporal's UI, behind our sign-in."""

import os

import httpx
import pytest
from temporalio.client import WorkflowExecutionStatus

from tests.support.api import Browser

WORKFLOWS = "/temporal/api/v1/namespaces/default/workflows"
FROM_THE_UI = {"X-CSRF-Token": "any", "Sec-Fetch-Site": "same-origin"}


def signed_in(server, admin):
    browser = Browser(server.url)
    assert browser.use("link", admin.post("/sign-in-links")["url"]).is_success
    browser.base_url = server.url
    return browser


@pytest.fixture
def operator(server):
    return signed_in(server, server.admin)


@pytest.fixture
def workflow(server):
    name = f"probe-{os.urandom(4).hex()}"
    server.temporal(lambda client: client.start_workflow("Probe", id=name, task_queue="none"))
    return name


def status_of(server, workflow):
    return server.temporal(lambda client: client.get_workflow_handle(workflow).describe()).status


def test_an_operator_sees_the_ui_and_its_scripts_cannot_reach_our_api(server, operator, workflow):
    page = operator.get("/temporal")

    assert server.info()["temporal_ui_url"] == f"{server.url}/temporal"
    assert "/temporal/_app/" in page.text
    assert f"default-src {server.url.removeprefix('http://')}/temporal/;" in page.headers["Content-Security-Policy"]
    assert workflow in operator.get(f"{WORKFLOWS}/{workflow}").text
    assert operator.get("/temporal/api/v1/settings").json()["StartWorkflowDisabled"] is True
    assert "access-control-allow-origin" not in operator.get(WORKFLOWS, headers={"Origin": "http://localhost"}).headers


def test_nobody_else_does(server, api):
    with httpx.Client(base_url=server.url, trust_env=False) as nobody:
        assert nobody.get(WORKFLOWS).status_code == 401
        assert (
            nobody.get("/temporal/", headers={"Accept": "text/html"}).headers["Location"].startswith("/sign-in?next=")
        )
    member = Browser(server.url)
    assert member.join(server.admin, "member", f"{os.urandom(4).hex()}@example.com").is_success
    others = (member, signed_in(server, api), api.http, server.admin.as_role("member").http)
    assert [each.get(server.url + WORKFLOWS).status_code for each in others] == [403] * 4


@pytest.mark.parametrize("headers", [{}, FROM_THE_UI | {"Sec-Fetch-Site": "same-site"}])
def test_another_page_cannot_write_with_the_operators_cookie(server, operator, workflow, headers):
    assert operator.post(f"{WORKFLOWS}/{workflow}/terminate", json={}, headers=headers).status_code == 403
    assert status_of(server, workflow) == WorkflowExecutionStatus.RUNNING


def test_it_can_end_a_workflow_and_change_nothing_else(server, operator, workflow):
    for rest in ("", "/signal/cancel", "/reset", "/signal%2Fx/cancel", "/signal-with-start/cancel"):
        assert operator.post(f"{WORKFLOWS}/{workflow}{rest}", json={}, headers=FROM_THE_UI).status_code == 403
    schedule = "/temporal/api/v1/namespaces/default/schedules/purge-tool-calls"
    assert operator.delete(schedule, headers=FROM_THE_UI).status_code == 403

    assert operator.post(f"{WORKFLOWS}/{workflow}/terminate", json={}, headers=FROM_THE_UI).status_code == 200
    assert status_of(server, workflow) == WorkflowExecutionStatus.TERMINATED
