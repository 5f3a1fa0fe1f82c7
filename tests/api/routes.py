"""Every route of the API, with the least role that may call it. The walks find routes in the OpenAPI schema."""

import httpx
from fastapi import APIRouter

from api.routes import ExactRoute
from models.discovery import instances_in

ALLOWED = {
    "viewer": {"viewer", "builder", "member", "admin"},
    "not-builder": {"viewer", "member", "admin"},
    "builder": {"builder", "member", "admin"},
    "member": {"member", "admin"},
    "admin": {"admin"},
    # Only an admin of `default`, which is not the environment of any walk.
    "operator": set(),
}
# Besides the roles: `gateway` takes a run's own token, `cookie` a signed-in browser, and `anyone` nothing.
_RULES = """
/me                                                 GET=viewer
/server                                             GET=operator
/tokens                                             GET=admin POST=admin
/tokens/{token_id}                                  DELETE=admin
/environments                                       POST=admin
/people                                             GET=admin
/people/{person}                                    GET=admin PATCH=admin DELETE=admin
/people/{person}/reset-link                         POST=admin
/invitations                                        GET=admin POST=admin
/invitations/{invitation}                           DELETE=admin
/sign-in-links                                      POST=admin
/session                                            POST=anyone DELETE=anyone
/session/link                                       POST=anyone
/session/join                                       POST=anyone
/session/reset                                      POST=anyone
/session/password                                   POST=cookie
/models                                             GET=viewer POST=admin
/models/{model}                                     GET=viewer PUT=admin DELETE=admin
/models/{model}/dependents                          GET=admin
/models/{model}/rename                              POST=admin
/models/{model}/archive                             POST=admin
/models/{model}/restore                             POST=admin
/agents                                             GET=viewer POST=member
/agents/{agent}                                     GET=viewer PATCH=member DELETE=member
/agents/{agent}/dependents                          GET=member
/agents/{agent}/rename                              POST=member
/agents/{agent}/archive                             POST=member
/agents/{agent}/restore                             POST=member
/agents/{agent}/versions                            GET=viewer POST=admin
/agents/{agent}/versions/{version}                  GET=viewer
/agents/{agent}/versions/{version}/headers          PUT=admin
/agents/{agent}/versions/{version}/promote          POST=admin
/agents/{agent}/live                                GET=viewer
/agents/{agent}/rollback                            POST=admin
/agents/{agent}/rollouts                            GET=viewer POST=admin
/rollouts                                           GET=viewer
/rollouts/{rollout}                                 GET=viewer PATCH=admin
/rollouts/{rollout}/cancel                          POST=admin
/alerts                                             GET=viewer
/agents/{agent}/alerts                              GET=viewer POST=member
/agents/{agent}/alerts/{alert}                      GET=viewer DELETE=member
/incidents                                          GET=viewer
/incidents/{incident}                               GET=viewer
/incidents/{incident}/accept                        POST=member
/agents/{agent}/deployments                         GET=viewer
/agents/{agent}/endpoints                           PUT=admin
/agents/{agent}/endpoints/{endpoint}                DELETE=admin
/agents/{agent}/endpoints/{endpoint}/drain          POST=admin
/agents/{agent}/draft                               GET=viewer PATCH=member DELETE=member
/agents/{agent}/publish                             POST=admin
/agents/{agent}/readiness                           GET=viewer
/agents/{agent}/conversations                       GET=viewer POST=member
/agents/{agent}/conversations/{conversation}        GET=viewer DELETE=member
/agents/{agent}/tests                               GET=viewer POST=member PUT=member
/agents/{agent}/tests/{test}                        GET=viewer PATCH=member DELETE=member
/agents/{agent}/tests/{test}/checks                 POST=member
/agents/{agent}/tests/{test}/checks/{check}         PATCH=member DELETE=member
/agents/{agent}/test-runs                           GET=viewer POST=builder
/agents/{agent}/test-runs/{experiment}              GET=viewer
/agents/{agent}/builder/tests                       POST=builder
/agents/{agent}/builder/fix                         POST=builder
/agents/{agent}/proposals                           GET=viewer POST=builder
/agents/{agent}/proposals/{proposal}                GET=viewer
/agents/{agent}/proposals/{proposal}/accept         POST=member
/agents/{agent}/proposals/{proposal}/dismiss        POST=member
/agents/{agent}/fills                               POST=member
/agents/{agent}/memory                              GET=not-builder
/agents/{agent}/memory/{key}                        DELETE=member
/agents/{agent}/runs                                POST=member
/datasets                                           GET=viewer POST=member
/datasets/{dataset}                                 GET=viewer PATCH=member DELETE=member
/datasets/{dataset}/dependents                      GET=member
/datasets/{dataset}/rename                          POST=member
/datasets/{dataset}/archive                         POST=member
/datasets/{dataset}/restore                         POST=member
/datasets/{dataset}/remove-items                    POST=member
/datasets/{dataset}/fit                             GET=viewer
/datasets/{dataset}/proposed-schema                 GET=viewer
/datasets/{dataset}/items                           GET=viewer POST=member
/datasets/{dataset}/items/{item}                    GET=viewer PATCH=member DELETE=member
/datasets/{dataset}/publish                         POST=member
/datasets/{dataset}/versions                        GET=viewer
/datasets/{dataset}/export                          GET=viewer
/datasets/{dataset}/import                          POST=member
/datasets/{dataset}/documents                       POST=member
/datasets/{dataset}/items/{item}/source             GET=viewer
/datasets/{dataset}/runs                            POST=member
/datasets/{dataset}/collect-rule                    GET=viewer PUT=admin DELETE=admin
/datasets/{dataset}/candidates                      GET=viewer
/datasets/{dataset}/candidates/{candidate}/accept   POST=member
/datasets/{dataset}/candidates/{candidate}/reject   POST=member
/datasets/{dataset}/source-documents                GET=viewer POST=member
/datasets/{dataset}/source-documents/{document}     DELETE=member
/datasets/{dataset}/generations                     GET=viewer POST=member
/datasets/{dataset}/generations/estimate            POST=member
/generations/{generation}                           GET=viewer DELETE=member
/generations/{generation}/cancel                    POST=member
/generations/{generation}/cases                     GET=viewer
/generations/{generation}/cases/{case}/accept       POST=member
/generations/{generation}/accept                    POST=member
/generations/{generation}/discard                   POST=member
/apply                                              POST=member
/snapshots/{snapshot}/evals/{name}/experiments      POST=member
/snapshots/{snapshot}/selection                     POST=member
/snapshots/{snapshot}/test-runs                     POST=member
/relay                                              GET=viewer
/datasets/{dataset}/imports                         GET=viewer
/datasets/{dataset}/imports/{import_id}/undo        POST=member
/imports/preview                                    POST=member
/files                                              GET=viewer POST=member
/files/{file}                                       GET=viewer DELETE=admin
/files/{file}/content                               GET=viewer
/evaluators                                         GET=viewer POST=member
/evaluators/{evaluator}                             GET=viewer PATCH=member DELETE=member
/evaluators/{evaluator}/dependents                  GET=member
/evaluators/{evaluator}/rename                      POST=member
/evaluators/{evaluator}/archive                     POST=member
/evaluators/{evaluator}/restore                     POST=member
/evaluators/{evaluator}/versions                    GET=viewer
/evaluators/{evaluator}/versions/{version}          GET=viewer
/evaluators/{evaluator}/endpoints                   PUT=admin
/evaluators/{evaluator}/endpoints/{endpoint}        DELETE=admin
/agents/{agent}/evals                               POST=member
/evals                                              GET=viewer POST=member
/evals/{name}                                       GET=viewer PATCH=member DELETE=member
/evals/{name}/dependents                            GET=member
/evals/{name}/rename                                POST=member
/evals/{name}/archive                               POST=member
/evals/{name}/restore                               POST=member
/evals/{name}/fit                                   GET=viewer
/evals/{name}/matrix                                GET=viewer
/evals/{name}/estimate                              POST=builder
/evals/{name}/experiments                           GET=viewer POST=builder
/evals/{name}/sweeps                                POST=builder
/evals/{name}/sweeps/estimate                       POST=builder
/snapshots/{snapshot}/evals/{name}/sweeps           POST=member
/sweeps                                             GET=viewer
/sweeps/{sweep}                                     GET=viewer
/sweeps/{sweep}/cancel                              POST=builder
/sweeps/{sweep}/candidate                           POST=admin
/experiments                                        GET=viewer
/experiments/{experiment}                           GET=viewer
/experiments/{experiment}/again                     POST=builder
/experiments/{experiment}/failures                  GET=viewer
/experiments/{experiment}/themes                    GET=viewer POST=member
/experiments/{experiment}/themes/estimate           POST=member
/experiments/{experiment}/themes/cancel             POST=member
/experiments/{experiment}/runs                      GET=viewer
/experiments/{experiment}/export                    GET=viewer
/experiments/{experiment}/compare                   GET=viewer
/experiments/{experiment}/compare/items             GET=viewer
/experiments/{experiment}/report                    GET=viewer
/experiments/{experiment}/as-baseline               GET=viewer
/experiments/{experiment}/item-keys                 GET=viewer
/experiments/{experiment}/regression                GET=viewer
/experiments/{experiment}/accept                    POST=member
/experiments/{experiment}/slices                    GET=viewer
/experiments/{experiment}/answers                   GET=viewer
/experiments/{experiment}/rescore                   POST=builder
/experiments/{experiment}/retry                     POST=builder
/experiments/{experiment}/cancel                    POST=builder
/experiments/{experiment}/save-outputs              POST=member
/experiments/{experiment}/candidate                 POST=admin
/marks                                              GET=viewer PUT=member
/marks/{mark}                                       DELETE=member
/label-queues                                       GET=not-builder POST=member
/label-queues/{queue}                               GET=not-builder DELETE=member
/label-queues/{queue}/next                          POST=member
/label-queues/{queue}/runs                          GET=not-builder POST=member
/label-queues/{queue}/runs/{position}               GET=not-builder
/label-queues/{queue}/runs/{position}/labels        POST=member
/label-queues/{queue}/runs/{position}/skip          POST=member
/label-queues/{queue}/save-expected                 POST=member
/experiments/{experiment}/corrected                 GET=viewer
/agents/{agent}/monitors/{monitor}/corrected        GET=viewer
/feedback                                           GET=viewer POST=member
/feedback/summary                                   GET=viewer
/runs/{run}/scores                                  GET=viewer POST=member
/runs/{run}/scores/{score}                          DELETE=member
/agreement                                          GET=viewer
/agreement/sample                                   GET=viewer
/agreement/trials                                   POST=member
/agreement/trials/{trial}                           GET=viewer
/schedules                                          GET=viewer POST=member
/schedules/{schedule}                               GET=viewer PATCH=member DELETE=member
/schedules/{schedule}/pause                         POST=member
/schedules/{schedule}/resume                        POST=member
/schedules/{schedule}/run                           POST=member
/schedules/{schedule}/experiments                   GET=viewer
/holds                                              GET=viewer
/holds/{hold}                                       GET=viewer
/holds/{hold}/decide                                POST=member
/runs                                               GET=viewer POST=member
/runs/{run}                                         GET=viewer
/runs/{run}/spans                                   GET=viewer
/runs/{run}/spans/{span}                            GET=viewer
/runs/{run}/trace                                   GET=viewer
/runs/{run}/trace/compare                           GET=viewer
/runs/{run}/items                                   GET=viewer
/runs/{run}/cancel                                  POST=member
/runs/{run}/freeze                                  POST=member
/traces                                             POST=member
/metrics                                            GET=viewer
/monitors                                           GET=viewer
/agents/{agent}/monitors                            GET=viewer POST=member
/agents/{agent}/monitors/{monitor}                  GET=viewer PATCH=member DELETE=member
/agents/{agent}/monitors/{monitor}/scores           GET=viewer
/agents/{agent}/monitors/{monitor}/estimate         POST=viewer
/agents/{agent}/monitors/{monitor}/backfills        GET=viewer POST=member
/backfills/{backfill}                               GET=viewer
/backfills/{backfill}/cancel                        POST=member
/webhooks                                           GET=admin POST=admin
/webhooks/{webhook}                                 GET=admin PATCH=admin DELETE=admin
/webhooks/{webhook}/secret                          POST=admin
/webhooks/{webhook}/ping                            POST=admin
/webhooks/{webhook}/deliveries                      GET=admin
/webhooks/{webhook}/deliveries/{delivery}/retry     POST=admin
/gateway/tools                                      POST=gateway
/gateway/tools/{call}/result                        POST=gateway
/gateway/spans                                      POST=gateway
/gateway/files/{file}                               GET=gateway
/gateway/memory                                     GET=gateway
/gateway/memory/{key}                               GET=gateway PUT=gateway DELETE=gateway
"""
RULES = {
    (rule.partition("=")[0], path): rule.partition("=")[2]
    for path, *rules in map(str.split, _RULES.strip().splitlines())
    for rule in rules
}


def routes_of(server):
    """Each (method, path) in the schema, with the names of its parameters."""
    paths = httpx.get(f"{server.url}/openapi.json", trust_env=False, timeout=60).json()["paths"]
    return {
        (method.upper(), path.removeprefix("/api/v1")): {each["name"] for each in operation.get("parameters", ())}
        for path, methods in paths.items()
        for method, operation in methods.items()
    }


def routes():
    found = (route for router in instances_in("api.routers", APIRouter) for route in router.routes)
    exact = (each for each in found if isinstance(each, ExactRoute))
    return {(method, each.path.removeprefix("/api/v1")): each for each in exact for method in each.methods}
