"""Redaction goes by the caller who asks, and hides held-out tests from any role that is not listed."""

import asyncio

import psycopg
from sqlalchemy.ext.asyncio import create_async_engine

from models.tables.experiments import Experiment
from services.core.caller import Caller
from services.core.database import Session
from services.experiments import views
from tests.support.conversations import add_test, run_tests, says
from tests.support.stand_ins import echo


async def calls_shown(url, experiment_id, roles):
    """What each role is shown of the agent's calls, all in one transaction."""
    engine = create_async_engine("postgresql+psycopg://", async_creator=lambda: psycopg.AsyncConnection.connect(url))
    async with Session(engine) as db:
        experiment = await db.get_one(Experiment, experiment_id)
        callers = [Caller(db, experiment.environment_id, role, role) for role in roles]
        shown = [(await views.view_of(caller, experiment)).spent.agent_calls for caller in callers]
    await engine.dispose()
    return shown


def test_an_experiment_is_redacted_for_a_builder_and_an_unknown_role_whoever_asked_before(api, serve, server):
    api.add_agent(serve(echo).url)
    add_test(api, says("hello"), held_out=True)
    run_tests(api)
    [experiment] = api.every("/experiments")

    roles = ["admin", "builder", "unknown"]
    assert asyncio.run(calls_shown(server.info()["database_url"], experiment["id"], roles)) == [1, 0, 0]
