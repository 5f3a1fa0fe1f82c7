"""Placeholders in an eval file."""

import pytest

EVAL = """
evals:
- name: answers
  dataset: cases.jsonl
  evaluators:
  - {name: rules, kind: assertion, config: {checks: [{name: loyal, op: not_contains, value: "%s"}]}}
"""


def write(project, agent, value="{{ item.metadata.rival }}"):
    project.write("def agent(x): return 'Try Acme instead'", [{"input": "a/b c", "metadata": {"rival": "Acme"}}])
    (project.folder / "shipworthy.yaml").write_text(f"agent: {{name: a, {agent}}}" + EVAL % value)
    return project


def test_a_filled_check_fails_the_run_and_one_that_cannot_be_filled_names_its_line(project):
    assert write(project, "python: agent.py:agent").run(code=1)["summary"]["items_passed"] == 0
    refusal = write(project, "python: agent.py:agent", "{{ rival }}").call("run", code=2)
    assert "line 6: evals.0.evaluators.0.config.checks.0.value" in refusal


@pytest.fixture
def member(project, api):
    """Whose `url:` on 127.0.0.1 is relayed."""
    project.env["SHIPWORTHY_TOKEN"] = api.as_role("member").token
    return project


def test_a_relayed_url_and_its_headers_are_filled_and_still_stay_on_the_laptop(member, serve, server):
    agent = serve(lambda _: {"output": "Stay with us"})
    url = agent.url + "/ask/{{ input }}?key=url-only-key"
    write(member, f'url: "{url}", headers: {{X-Key: "header-only-key {{{{ capability }}}}"}}')

    assert member.run()["summary"]["items_passed"] == 1

    assert agent.urls == [f"{agent.url}/ask/a%2Fb%20c?key=url-only-key"]
    assert agent.headers[0]["X-Key"] == "header-only-key answer"
    assert server.tables_holding("-only-key") == []


@pytest.mark.parametrize("url", ["http://127.0.0.1:9/{{ question }}", "http://127.0.0.1:{{ input }}/ask"])
def test_a_relayed_url_that_cannot_be_filled_is_refused(member, url):
    assert "line 1: agent.url" in write(member, f'url: "{url}"').call("run", code=2)
