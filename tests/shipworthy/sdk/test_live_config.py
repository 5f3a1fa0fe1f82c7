"""`LiveConfig` in a rollout, and the version that reported runs carry."""

from contextvars import Context

import pytest

from shipworthy import LiveConfig, Reporter
from shipworthy.sdk import live_config
from tests.support.rollouts import add_canary, roll_out
from tests.support.server import eventually

TONES = {1: "kind", 2: "curt"}


@pytest.fixture
def rollout(api, monkeypatch, tmp_path):
    monkeypatch.setenv("SHIPWORTHY_HOME", str(tmp_path))
    monkeypatch.setattr(live_config, "ROLLOUT_REFRESH", 0.2)
    monkeypatch.setattr(live_config, "TIMEOUT", 30)
    add_canary(api, sample=0.01)
    path = roll_out(api, max_drop=0)
    yield path
    api.post(f"{path}/cancel")


def test_it_splits_as_the_server_does_and_lets_go_of_the_canary(api, rollout, monkeypatch):
    live = LiveConfig("agent", url=api.url, token=api.token)

    def version(**keys):
        return Context().run(live.get, **keys).version

    served = {user: version(user=user, session="any") for user in range(30)}
    assert served == {user: api.get("/agents/agent/live", user=user)["version"] for user in served}
    assert served == {user: version(session=user) for user in served}
    assert {version() for _ in range(30)} == {live.version} == {1}

    canary = next(user for user in served if served[user] == 2)
    with monkeypatch.context() as server_is_silent:
        server_is_silent.setattr(live_config, "ROLLOUT_LAPSES", 0)
        assert version(user=canary) == 1
    assert version(user=canary) == 2
    api.post(f"{rollout}/cancel")
    eventually(lambda: version(user=canary) == 1, 20)


def test_a_reported_run_carries_the_version_that_served_it(api, rollout):
    live = LiveConfig("agent", url=api.url, token=api.token)
    reporter = Reporter("agent", url=api.url, token=api.token)

    @reporter.watch
    def answer(way):
        return [live.get().params["tone"] for _ in range(5)]

    def serve_all():
        live.get()
        for user in range(25):
            answer("anonymous")
            with reporter.run("inside", user=user) as run:
                run.output = [live.get().params["tone"]]
            config = live.get(user=user)
            with reporter.run("before", user=user) as run:
                run.output = [config.params["tone"]]
        with reporter.run("unrelated", user="other"):
            pass

    Context().run(serve_all)

    assert reporter.flush(30)
    unrelated, *runs = api.every("/runs")
    assert unrelated["version"] is None
    assert all(set(run["output"]) == {TONES[run["version"]]} for run in runs)
    assert len({(run["input"], run["version"]) for run in runs}) == 6
    assert len({(run["user"], run["version"]) for run in runs if run["user"]}) == 25
