"""What operators watch."""

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.api import numbered
from tests.support.server import eventually
from tests.support.stand_ins import echo


def scrape(server, token):
    return httpx.get(f"{server.url}/metrics", headers={"Authorization": f"Bearer {token}"})


def figure(server, name, **labels):
    families = text_string_to_metric_families(scrape(server, server.token).text)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def test_metrics_count_runs_workers_and_requests(server, api, serve):
    api.add_eval(serve(echo).url, numbered(3))
    before = figure(server, "shipworthy_runs_finished_total")

    api.run()

    assert figure(server, "shipworthy_runs_finished_total") >= before + 3
    assert figure(server, "shipworthy_workers", role="engine") == 1
    assert figure(server, "shipworthy_http_request_seconds_count", method="POST", status="201") >= 5
    assert scrape(server, api.token).status_code == 403
    assert httpx.get(f"{server.url}/metrics").status_code == 401
    eventually(lambda: httpx.get(f"{server.url}/readyz").is_success)


def test_workflows_can_be_searched_by_environment_agent_and_eval(server, api, serve):
    api.add_eval(serve(echo).url, numbered(1))
    experiment = api.run()["id"]
    [ids] = server.sql("SELECT environment_id, agent_id, eval_id FROM experiments WHERE id = %s", experiment)

    described = server.temporal(lambda client: client.get_workflow_handle(experiment).describe())

    found = {pair.key.name: pair.value for pair in described.typed_search_attributes}
    assert [found[f"Shipworthy{kind}"] for kind in ("Environment", "Agent", "Eval")] == list(map(str, ids))
