"""The examples of alerts and rollouts."""

from tests.support.manual import examples
from tests.support.monitors import POLITE, settled
from tests.support.rollouts import BAD, GOOD, report_many
from tests.support.server import eventually

SUPPORT = {"agent": "support"}


def add_quality(api):
    api.post("/evaluators", **POLITE)
    api.post("/agents/support/monitors", name="quality", evaluators=[POLITE["name"]])


@examples(start="rollouts.md#rollouts", shown="rollouts.md#follow-it", serving="rollouts.md#who-gets-the-canary")
def test_a_rollout(start, shown, serving, terminal, python, api, support):
    add_quality(api)
    api.add_version(support.url, "support", config={"prompts": {"system": "Be curt."}})
    terminal.follow(start)
    [rollout] = api.every("/rollouts")
    user = next(user for user in range(1000) if api.get("/agents/support/live", user=user)["version"] == 2)
    made = python(serving, my_model=lambda prompt, question: prompt)
    assert eventually(lambda: made["live"].get().version) == 1
    assert made["answer"]("Why?", user) == "Be curt."
    assert made["reporter"].flush(30)

    canary = [each | {"version": 2} for each in [GOOD, BAD] * 19 + [GOOD]]
    report_many(api, [each | SUPPORT for each in canary + [GOOD | {"version": 1}] * 40])

    terminal.ids["rol_5c1f0e7a9b3d2c48"] = rollout["id"]
    terminal.follow(shown)


@examples(create="alerts.md#alerts")
def test_an_alert(create, terminal, api, support):
    add_quality(api)
    report_many(api, [each | SUPPORT for each in ([GOOD] * 9 + [BAD]) * 20])
    settled(api, "/agents/support/monitors/quality")

    terminal.follow(create)
    api.delete("/agents/support/alerts/health")
