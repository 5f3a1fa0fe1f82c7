"""A synchronous client of the HTTP API.

Replies are plain dicts. Their types are in `schemas`, which is generated and is imported only by type checkers.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from shipworthy.client.agents import Agents, Drafts
from shipworthy.client.conversation_tests import Builder, Conversations, ConversationTests
from shipworthy.client.datasets import Collecting, Datasets, Files
from shipworthy.client.documents import Documents, Generations
from shipworthy.client.evals import Agreement, Evals, Evaluators
from shipworthy.client.experiments import Comparisons, Experiments, Labelling, Regressions, Schedules, Sweeps
from shipworthy.client.failures import Failures
from shipworthy.client.labelling import Feedback, LabelQueues
from shipworthy.client.monitors import Backfills, Monitors
from shipworthy.client.production import Holds, Memory, Runs
from shipworthy.client.releases import Alerts, Rollouts
from shipworthy.client.settings import Models, People, Tokens, Webhooks
from shipworthy.client.transport import Transport
from shipworthy.errors import ApiError
from shipworthy.home import default_url, home, local_server, local_token, local_url

if TYPE_CHECKING:
    from shipworthy.client import schemas
    from shipworthy.runner.server import Use


def _use_of_lingering_server() -> Use | None:
    if not local_server().get("linger"):
        return None
    from shipworthy.runner.server import Use

    return Use(patient=False)


class Client:
    """`url` and `token` default to SHIPWORTHY_URL and SHIPWORTHY_TOKEN, and then to the home's running server."""

    def __init__(self, url: str | None = None, token: str | None = None, *, timeout: float = 300) -> None:
        use = None if url or os.environ.get("SHIPWORTHY_URL") else _use_of_lingering_server()
        url = url or default_url()
        if not url:
            raise ApiError(f"No server is running on {home()}: start `shipworthy serve`, or set SHIPWORTHY_URL.")
        # The home's admin token goes to the home's server and to no other.
        token = token or os.environ.get("SHIPWORTHY_TOKEN") or (local_token() if url.rstrip("/") == local_url() else "")
        if not token:
            raise ApiError(f"Set SHIPWORTHY_TOKEN to a token of the server at {url}.")
        self.http = Transport(url, token, timeout)
        if use:
            use.guard(self.http)
        self.agents = Agents(self.http)
        self.agreement = Agreement(self.http)
        self.alerts = Alerts(self.http)
        self.backfills = Backfills(self.http)
        self.collecting = Collecting(self.http)
        self.comparisons = Comparisons(self.http)
        self.builder = Builder(self.http)
        self.conversations = Conversations(self.http)
        self.tests = ConversationTests(self.http)
        self.datasets = Datasets(self.http)
        self.documents = Documents(self.http)
        self.drafts = Drafts(self.http)
        self.evals = Evals(self.http)
        self.evaluators = Evaluators(self.http)
        self.experiments = Experiments(self.http)
        self.failures = Failures(self.http)
        self.feedback = Feedback(self.http)
        self.files = Files(self.http)
        self.generations = Generations(self.http)
        self.holds = Holds(self.http)
        self.label_queues = LabelQueues(self.http)
        self.labelling = Labelling(self.http)
        self.memory = Memory(self.http)
        self.models = Models(self.http)
        self.monitors = Monitors(self.http)
        self.people = People(self.http)
        self.regressions = Regressions(self.http)
        self.rollouts = Rollouts(self.http)
        self.runs = Runs(self.http)
        self.schedules = Schedules(self.http)
        self.sweeps = Sweeps(self.http)
        self.tokens = Tokens(self.http)
        self.webhooks = Webhooks(self.http)

    def apply(self, file: dict[str, Any]) -> schemas.Applied:
        """Store an eval file's agent, models, evals and tests, given as `POST /apply` takes them."""
        return self.http.request("POST", "/apply", file, safe=True)
