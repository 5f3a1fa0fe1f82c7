"""An endpoint of the user's own, which uses the SDK but never hands it the request."""

import httpx
import pytest

import shipworthy
from shipworthy.sdk import tools
from tests.support.conversations import add_test, run_tests, says
from tests.support.endpoints import plain, sync_fastapi, wsgi


@pytest.mark.parametrize("hosted", [wsgi, plain, sync_fastapi])
def test_a_test_is_not_reported_and_runs_no_tool(api, hosted, monkeypatch):
    monkeypatch.setattr(tools, "_declared", {})
    reporter, refunds = shipworthy.Reporter("agent", url=api.url, token=api.token), []

    @shipworthy.tool
    def refund():
        refunds.append(1)
        return "Refunded."

    @reporter.watch
    def answer():
        try:
            return {"output": refund()}
        except Exception as refusal:
            return {"output": str(refusal)}

    with hosted(answer) as port:
        api.add_agent(url := f"http://127.0.0.1:{port}/")
        add_test(api, says("shipworthy.serving"))
        run_tests(api)
        httpx.post(url, json={}, trust_env=False).raise_for_status()

    assert reporter.flush(60)
    assert api.get("/agents/agent/tests/1")["latest"]["result"] == "passed"
    assert (refunds, [run["output"] for run in api.every("/runs")]) == ([1], [{"output": "Refunded."}])


def test_other_traffic_inside_serving_is_reported(api):
    reporter = shipworthy.Reporter("agent", url=api.url, token=api.token)
    with shipworthy.serving({}), reporter.run("Real"):
        pass
    assert reporter.flush(60)
    assert [run["input"] for run in api.every("/runs")] == ["Real"]
