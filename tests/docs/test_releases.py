"""The examples of alerts and rollouts."""

import re

from tests.support.manual import Block, examples
from tests.support.monitors import POLITE, settled
from tests.support.rollouts import BAD, GOOD, report_many
from tests.support.server import eventually

SUPPORT = {"agent": "support"}


def add_quality(api):
    api.post("/evaluators", **POLITE)
    api.post("/agents/support/monitors", name="quality", evaluators=[POLITE["name"]])


def words(text):
    return re.sub(r"rol_\w+|run_\S+|─+", "", text).split()


@examples(start="rollouts.md#rollouts", shown="rollouts.md#follow-it", serving="rollouts.md#who-gets-the-canary")
def test_a_rollout(start, shown, serving, shell, python, api, support):
    add_quality(api)
    api.add_version(support.url, "support", config={"prompts": {"system": "Be curt."}})
    shell(start)
    [rollout] = api.every("/rollouts")
    user = next(user for user in range(1000) if api.get("/agents/support/live", user=user)["version"] == 2)
    made = python(serving, my_model=lambda prompt, question: prompt)
    assert eventually(lambda: made["live"].get().version) == 1
    assert made["answer"]("Why?", user) == "Be curt."
    assert made["reporter"].flush(30)

    canary = [each | {"version": 2} for each in [GOOD, BAD] * 19 + [GOOD]]
    report_many(api, [each | SUPPORT for each in canary + [GOOD | {"version": 1}] * 40])

    printed = shell(Block("sh", f"shipworthy rollouts show {rollout['id']} --wait || echo Exit $?"))
    assert words(printed) == [*words(shown.text), "Exit", "1"]


@examples(create="alerts.md#alerts", shown="alerts.md#alerts:2")
def test_an_alert(create, shown, shell, api, support):
    add_quality(api)
    report_many(api, [each | SUPPORT for each in ([GOOD] * 9 + [BAD]) * 20])
    settled(api, "/agents/support/monitors/quality")

    assert words(shell(create.aimed_at(support)))[-len(words(shown.text)) :] == words(shown.text)
    api.delete("/agents/support/alerts/health")
