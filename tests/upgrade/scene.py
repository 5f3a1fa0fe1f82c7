"""What the script that records a home and the tests that open it share: the stand-ins, and how replies are read."""

import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

from aiohttp import web

from tests.support.comparisons import by_model
from tests.support.conversations import reserves_and_pays, tool_agent
from tests.support.judges import approve, lenient_unless_strict
from tests.support.production import asks_first
from tests.support.stand_ins import after, chat_reply, echo

COMMIT = "cf3d691"
RECORDED = Path(__file__).with_name(COMMIT)
SETTINGS = {"secret_key": "a key for tests only", "temporal_ui_url": "http://temporal.example.com", "model_workers": 1}
AGENT_KEY, MODEL_KEY = "the agent's key", "the-model-key"
_PORTS_AND_DATES = re.compile(r"(?<=127\.0\.0\.1):\d+|\d{4}-\d\d-\d\d(?=T\d\d:)")


def finds_orders(call, tools):
    return f"Hello. It is {tools('find_order', id=7).get('result')}."


def stand_ins(serve, *, upgraded):
    """Always in this order, which gives each its path. Before the upgrade, two of them leave work unfinished."""
    return SimpleNamespace(
        agent=serve(by_model(base=lambda number: number != 3, worse=lambda number: number > 7)),
        echo=serve(echo),
        model=serve(lenient_unless_strict),
        chat=serve(lambda call: approve(call) if "response_format" in call else chat_reply("Hello.")),
        grader=serve(lambda call: {"passed": call["output"] != "wrong", "reason": "As graded."}),
        support=tool_agent(serve, finds_orders),
        asker=serve(asks_first),
        payer=tool_agent(serve, reserves_and_pays),
        slow=serve(lambda call: echo(call) if upgraded or call["input"] % 2 else after(600)(call)),
        receiver=serve(lambda _: web.Response(status=200 if upgraded else 500)),
    )


def read(api, path):
    """The reply without what differs from one day, and one start, to the next: ports, dates and ages."""
    if path == "/metrics":
        metrics = api.get(path, since=(datetime.now(UTC) - timedelta(days=3)).isoformat())
        return {part: metrics[part] for part in metrics.keys() - {"since", "until", "series"}}
    return json.loads(_PORTS_AND_DATES.sub("", json.dumps(api.get(path))), object_hook=_without_age)


def _without_age(members):
    return {name: value for name, value in members.items() if name != "age_seconds"}
