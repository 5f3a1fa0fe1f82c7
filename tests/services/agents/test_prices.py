"""What a call costs. The expected figures are worked out by hand from the providers' price lists."""

import json

import pytest

from activities.targets.replies import read_reply
from models.tables.agents import Model
from services.agents.prices import Prices
from shipworthy import Context
from tests.support.production import report, run
from tests.support.prompt_agents import add_prompt_eval
from tests.support.stand_ins import chat_reply

OURS = {"input_tokens": 1000, "output_tokens": 30, "cache_read_tokens": 900}


def cost(name, sent, received, *registered, **more):
    models = [Model(environment_id=1, **{"name": "mine", **each}) for each in registered]
    return Prices(models).cost([{"model": name, "input_tokens": sent, "output_tokens": received, **more}])


@pytest.mark.parametrize(
    ("name", "sent", "received", "more", "usd"),
    [
        ("gpt-5.5", 10_000, 50, {}, 0.0515),
        ("gpt-5.5", 10_000, 50, {"cache_read_tokens": 9000}, 0.011),
        ("gpt-5.5", 1000, 50, {"cache_read_tokens": 9000}, 0.011),
        ("gpt-5.5", 272_000, 1000, {}, 1.39),
        ("gpt-5.5", 300_000, 1000, {}, 3.045),
        ("openai/gpt-5.5-2031-01-01", 10_000, 50, {}, 0.0515),
        ("claude-sonnet-4-5", 1110, 10, {"cache_read_tokens": 1000, "cache_write_tokens": 100}, 0.000855),
        ("text-embedding-3-small", 1_000_000, 0, {}, 0.02),
        ("no-such-model", 1, 1, {}, None),
        ("gpt-5.5", None, 1, {}, None),
    ],
)
def test_listed_prices(name, sent, received, more, usd):
    assert cost(name, sent, received, **more) == pytest.approx(usd)


@pytest.mark.parametrize(
    ("registered", "reported", "usd"),
    [
        ("openai/gpt-5.5", "gpt-5.5-2026-04-23", 3),
        ("openai/gpt-5.5-2026-04-23", "gpt-5.5", 3),
        ("anthropic/house-model-latest", "house-model-20260101", 3),
        ("vertex_ai/house-model", "house-model@20260101", 3),
        ("openai/house-model-2026-01-01", "house-model-2026-02-02", None),
        ("openai/house-model", "house-model-mini", None),
    ],
)
def test_a_registered_price_holds_under_a_dated_name(registered, reported, usd):
    priced, bare = {"model": registered, "input_price": 1, "output_price": 2}, {"name": "bare", "model": registered}
    assert cost(reported, 1000, 1000, priced, bare) == pytest.approx(usd and usd / 1000)


@pytest.mark.parametrize(
    ("model", "usd"),
    [
        ({"model": "openai/gpt-5.5"}, 0.0019),
        ({"model": "openai/gpt-5.5", "cached_input_price": 0.5}, 0.0055),
        ({"model": "openai/unlisted"}, 0.01),
        ({"model": "openai/gpt-5.5", "input_price": 0}, 0),
    ],
)
def test_cached_tokens_at_registered_prices(model, usd):
    registered = {"input_price": 1, "output_price": 2} | model
    assert cost("mine", 10_000, 0, registered, cache_read_tokens=9000) == pytest.approx(usd)


@pytest.mark.parametrize(
    "usage",
    [
        OURS,
        {"prompt_tokens": 1000, "completion_tokens": 30, "prompt_tokens_details": {"cached_tokens": 900}},
        {"input_tokens": 1000, "output_tokens": 30, "input_tokens_details": {"cached_tokens": 900}},
        {"input_tokens": 100, "output_tokens": 30, "cache_read_input_tokens": 900},
        {"inputTokens": 100, "outputTokens": 30, "cacheReadInputTokens": 900},
        {"promptTokenCount": 1000, "candidatesTokenCount": 5, "thoughtsTokenCount": 25, "cachedContentTokenCount": 900},
        {"prompt_tokens": 1000, "completion_tokens": 30, "prompt_cache_hit_tokens": 900},
        {"input_tokens": 1000, "output_tokens": 30, "input_token_details": {"cache_read": 900}},
    ],
)
def test_a_providers_usage_object_is_read(usage):
    context = Context()
    context.report_usage("m", usage=usage)
    for reply, path in [({"usage": usage}, None), ({"usage": context.usage}, None), ({"usage": usage}, ["output"])]:
        answer = read_reply(json.dumps({"output": "Hi", "model": "m", **reply}).encode(), None, path)
        assert answer.usage == [{"model": "m", **OURS}]


@pytest.mark.parametrize("usage", ["Twice a day.", {"cost": 12}, {"prompt_tokens": "many"}, [1]])
def test_an_endpoints_other_kind_of_usage_is_passed_over(usage):
    answer = read_reply(json.dumps({"text": "Hi", "usage": usage}).encode(), None, ["text"])
    assert (answer.output, answer.usage) == ("Hi", [])


def test_a_prompt_agents_cached_tokens_cost_less(api, serve):
    reply = chat_reply("Paris", usage=(10_000, 100))
    reply["usage"]["prompt_tokens_details"] = {"cached_tokens": 9000}
    model = serve(lambda _: reply)
    add_prompt_eval(api, model, ["Hi"])
    api.ok("PUT", "/models/main", {"model": "openai/gpt-4o", "api_base": model.url})

    assert api.run()["summary"]["cost"] == pytest.approx(0.01475)


def test_an_unpriced_model_leaves_a_runs_known_cost_in_the_total(api):
    cached = {"prompt_tokens": 10_000, "completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 9000}}
    report(api, run(usage=[{"model": "gpt-5.5", **cached}, {"model": "own", "input_tokens": 1, "output_tokens": 1}]))

    metrics = api.get("/metrics")

    assert (metrics["total"]["cost"], metrics["total"]["unpriced"]) == (0.011, 1)
    assert {each["name"]: each["cost"] for each in metrics["by_model"]} == {"gpt-5.5": 0.011, "own": None}


def test_an_upgrade_puts_known_costs_back_into_the_total(old_database):
    database = old_database("0001")
    environment = database.insert("environments", name="default")["id"]
    agent = database.insert("agents", environment_id=environment, name="agent")["id"]
    cell = {"environment_id": environment, "agent_id": agent, "grain": "day", "start": "2026-01-01Z", "runs": 2}
    for model, priced, usd in [("", 1, 1), ("listed", 2, 3), ("own", 0, 0)]:
        database.insert("metric_cells", **cell, model=model, priced=priced, cost=usd)

    database.upgrade()

    assert {row["model"]: row["cost"] for row in database.rows("metric_cells")} == {"": 3, "listed": 3, "own": 0}
