"""What must hold after any fault."""

import os
import signal
from collections import Counter
from contextlib import suppress

import httpx

from tests.support.server import eventually


def until_served(request):
    """Ask until the server, which may be restarting, answers."""

    def attempt():
        with suppress(httpx.TransportError):
            response = request()
            assert response.is_success or response.status_code == 503, response.text
            return response.is_success and response.json()
        return None

    return eventually(attempt, 120)


def ended(api, experiment_id):
    def look():
        experiment = until_served(lambda: api.send("GET", f"/experiments/{experiment_id}?wait=1"))
        return experiment["status"] != "running" and experiment

    return eventually(look, 150)


def assert_whole(api, experiment, items, repeats):
    """One row for each item and repeat, and totals that equal the rows."""
    runs, summary = api.runs(experiment), experiment["summary"]
    every = [(item, repeat) for item in range(items) for repeat in range(1, repeats + 1)]
    assert [(run["input"], run["repeat"]) for run in runs] == every
    assert Counter(run["outcome"] for run in runs) == +Counter(summary["outcomes"])
    assert summary["finished"] == len(every)


def repeated_calls(agent):
    return len(agent.calls) - len({call["context"]["run_id"] for call in agent.calls})


def kill(server, victim):
    if victim != "all":
        server.kill(victim)
        return
    for pid in [server.process.pid, *server.info()["children"].values()]:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    server.process.wait()
    server.start(httpx.URL(server.url).port)
