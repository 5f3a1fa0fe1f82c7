"""Scheduled re-runs. Temporal is told that time has passed, so no test waits for a minute to end."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from temporalio.client import ScheduleBackfill
from temporalio.service import RPCError

from tests.support.comparisons import by_model, compare, run, set_up
from tests.support.server import eventually
from tests.support.stand_ins import after

MODELS = by_model(base=lambda _: True, bad=lambda _: False)
PATH = "/schedules/nightly"


@pytest.fixture
def timer(api, server):
    """Calls a method of the newest schedule's handle in Temporal."""
    server.require_private_temporal()

    def call(method, *arguments, **options):
        call.id = getattr(call, "id", None) or f"schedule-{server.sql('SELECT max(id) FROM schedules')[0][0]}"
        return server.temporal(
            lambda client: getattr(client.get_schedule_handle(call.id), method)(*arguments, **options)
        )

    return call


def create(api, **settings):
    return api.post("/schedules", **{"name": "nightly", "eval": "answers", "cron": "30 6 1 1 *", **settings})


def test_each_run_is_compared_with_the_one_before_across_a_promotion(api, serve, timer):
    agent = set_up(api, serve, MODELS, items=12)
    created = create(api, time_zone="asia/tokyo", options={"pack_size": 100})
    assert datetime.fromisoformat(created["next_run"]).astimezone(ZoneInfo("Asia/Tokyo")).strftime("%H:%M") == "06:30"
    first = api.wait(api.post(f"{PATH}/run")["id"])
    api.add_version(agent.url, image="two", config={"models": {"main": "bad"}})
    api.post("/agents/agent/versions/2/promote")
    run(api)

    timer("trigger")

    second = api.wait(eventually(lambda: api.every(f"{PATH}/experiments")[:-1])[0]["id"])
    result = compare(api, second)
    assert (second["started_by"], second["version"]) == ("schedule nightly", 2)
    assert (result["baseline"]["id"], result["verdict"]) == (first["id"], "worse")


def test_runs_never_overlap(api, serve, timer):
    set_up(api, serve, after(60), items=1)
    create(api)
    running = api.post(f"{PATH}/run")["id"]

    timer("trigger")

    assert running in eventually(lambda: api.get(PATH)["problem"])
    api.refused(409, "POST", f"{PATH}/run")
    assert len(api.every(f"{PATH}/experiments")) == 1
    api.post(f"/experiments/{running}/cancel")


def test_many_missed_turns_make_one_run(api, serve, timer):
    set_up(api, serve, MODELS, items=1)
    now = datetime.now(UTC)
    create(api, cron=f"* {(now.hour + 12) % 24} * * *")

    timer("backfill", ScheduleBackfill(now - timedelta(days=1), now))

    api.wait(eventually(lambda: api.get(PATH)["last_experiment"]))
    began = timer("describe").info.num_actions
    timer("backfill", ScheduleBackfill(now - timedelta(days=2), now - timedelta(days=1)))
    eventually(lambda: (info := timer("describe").info).num_actions > began and not info.running_actions)

    assert len(api.every(f"{PATH}/experiments")) == 1


def test_pause_resume_change_and_delete(api, serve, timer):
    set_up(api, serve, MODELS, items=1)
    create(api)

    assert api.post(f"{PATH}/pause")["next_run"] is None
    assert timer("describe").schedule.state.paused
    api.post(f"{PATH}/resume")
    assert datetime.fromisoformat(api.patch(PATH, cron="5 4 1 1 *")["next_run"]).minute == 5
    assert not timer("describe").schedule.state.paused
    api.delete(PATH)

    assert api.every("/schedules") == []
    with pytest.raises(RPCError):
        timer("describe")


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({"cron": "every day"}, "cron"),
        ({"cron": "61 * * * *"}, "cron"),
        ({"time_zone": "Mars/Olympus"}, "time_zone"),
        ({"options": {"override": {"models": {"other": "x"}}}}, "override.models.other"),
    ],
)
def test_a_bad_schedule_is_refused_and_not_kept(api, serve, settings, field):
    set_up(api, serve, MODELS, items=1)

    problem = api.refused(422, "POST", "/schedules", {"name": "n", "eval": "answers", "cron": "@daily", **settings})

    assert (problem["errors"][0]["field"], api.every("/schedules")) == (field, [])


def test_an_agents_tests_run_on_the_live_version(api, serve):
    api.add_agent(serve(lambda _: {"output": "Hello."}).url, config={"params": {"top": 1}})
    checks = [{"op": "reply_contains", "value": "hello"}]
    api.post("/agents/agent/tests", name="greets", type="simulated", says=["Hi."], checks=checks)
    api.patch("/agents/agent/draft", config={"params": {"top": 2}})
    settings = {"name": "nightly", "tests_of": "agent", "cron": "@yearly"}
    api.refused(422, "POST", "/schedules", settings | {"options": {"stop_early": True}})
    api.post("/schedules", **settings)

    first, second = (api.wait(api.post(f"{PATH}/run")["id"]) for _ in range(2))

    assert (second["kind"], second["version"], second["summary"]["items_passed"]) == ("tests", 1, 1)
    assert (compare(api, second)["baseline"]["id"], api.get(PATH)["last_experiment"]) == (first["id"], second["id"])
    api.refused(409, "POST", f"/experiments/{second['id']}/save-outputs")
    api.refused(409, "GET", f"/experiments/{second['id']}/slices?by=name")


def test_a_day_of_the_month_and_a_weekday_each_suffice_as_in_cron(api, serve):
    set_up(api, serve, MODELS, items=1)
    soon, later = (datetime.now(UTC) + timedelta(days=days) for days in (2, 3))

    by_day = create(api, cron=f"0 6 {soon.day} * {later:%w}")
    by_weekday = api.patch(PATH, cron=f"0 6 {later.day} * {soon:%w}")

    assert {datetime.fromisoformat(each["next_run"]).date() for each in (by_day, by_weekday)} == {soon.date()}
