"""End users' feedback, and collecting runs by it or by a monitor's score."""

import shipworthy
from tests.support.monitors import MONITOR, add_monitor, settled
from tests.support.production import invoke, report, run
from tests.support.stand_ins import echo


def said(api, run_id):
    return [(each["by"], each["name"], each["passed"], each["reason"]) for each in api.every(f"/runs/{run_id}/scores")]


def test_each_user_has_one_piece_of_feedback_under_a_name(api):
    [ours] = report(api, run(user="ann"))

    first = api.post(f"/runs/{ours}/scores", name="helpful", passed=True)
    api.post("/runs/r1/scores", name="helpful", reason="Wrong order.")
    api.post("/runs/r1/scores", name="helpful", passed=False, agent="agent", user="ann")
    api.post("/runs/r1/scores", name="helpful", passed=True, user="bo")
    api.post("/runs/r1/scores", name="stars", value=4)

    assert said(api, ours) == [
        ("ann", "helpful", False, "Wrong order."),
        ("bo", "helpful", True, ""),
        ("ann", "stars", None, ""),
    ]
    assert {each["source"] for each in api.get(f"/runs/{ours}")["scores"].values()} == {"end_user"}
    helpful, stars = api.get("/feedback/summary", agent="agent")["items"]
    assert (helpful["passed"], helpful["failed"], helpful["comments"], stars["mean"]) == (1, 1, 1, 4)
    [bad] = api.every("/feedback", passed=False)
    assert (bad["run"], bad["question"], bad["id"]) == (ours, "q1", first["id"])
    assert len(api.every("/runs", feedback="bad")) == 1
    api.delete(f"/runs/{ours}/scores/{first['id']}")
    assert (len(api.every("/runs", feedback="bad")), len(api.every("/runs", feedback="good"))) == (0, 1)


def test_feedback_waits_for_its_run_however_that_arrives(api, serve):
    api.add_agent(serve(echo).url)
    early = api.post("/runs/r1/scores", passed=False, agent="agent")
    batch = [{"run": "my-run-2", "value": 1}, {"run": "a/key", "passed": True}, {"run": "never", "label": "rude"}]
    assert (early["run"], api.post("/feedback", feedback=batch)) == (None, {"stored": 0, "waiting": 3})

    theirs, first, second = report(api, run(agent="other"), run(), run(id="my-run-2"))
    invoked = api.ok("POST", "/agents/agent/runs?wait=60", {"input": 1}, headers={"Idempotency-Key": "a/key"})["id"]

    assert [len(said(api, each)) for each in (theirs, first, second, invoked)] == [0, 1, 1, 1]
    assert api.get("/feedback/summary")["waiting"] == 1
    assert api.post("/feedback", feedback=batch[:2]) == {"stored": 2, "waiting": 0}
    assert "Several runs" in api.refused(422, "POST", "/runs/r1/scores", {"passed": True})["detail"]


def test_bad_feedback_is_refused_whole(api, server):
    [ours] = report(api, run())
    stranger = server.new_environment()
    for body in ({}, {"name": "x"}, {"passed": 1}, {"passed": True, "source": "evaluator"}, {"value": 1e300}):
        api.refused(422, "POST", f"/runs/{ours}/scores", body)
    api.refused(422, "POST", "/feedback", {"feedback": [{"run": ours, "passed": True}, {"run": ours}]})
    crowd = [{"run": ours, "passed": True, "user": str(number)} for number in range(501)]
    assert "at most 500" in api.refused(422, "POST", "/feedback", {"feedback": crowd})["detail"]
    stranger.refused(404, "POST", f"/runs/{ours}/scores", {"passed": True})
    assert stranger.post("/runs/r1/scores", passed=True)["run"] is None
    assert stranger.post(f"/runs/{ours}/scores", passed=True, agent="agent")["run"] is None
    assert said(api, ours) == []


def test_feedback_on_a_session_is_sealed_from_a_builder_and_erased_with_it(api, server):
    [ours] = report(api, run(session="s"))
    api.post(f"/runs/{ours}/scores", passed=False, reason="quagga-comment", user="quagga-user")
    api.post(f"/runs/{ours}/scores", source="person", passed=False, reason="quagga-label")
    builder = api.as_role("builder")
    assert builder.every("/feedback") == builder.get("/feedback/summary")["items"] == []
    builder.refused(404, "GET", f"/runs/{ours}/scores")

    [conversation] = api.every("/agents/agent/conversations")
    api.delete(f"/agents/agent/conversations/{conversation['id']}")

    assert "quagga" not in str(server.sql("SELECT * FROM scores WHERE run_id = %s", ours))
    api.refused(409, "POST", f"/runs/{ours}/scores", {"reason": "More."})


def test_rules_collect_by_their_own_source_and_expect_no_bad_answer(api):
    add_monitor(api)
    rules = {
        "low": {"when": "low_score"},
        "disliked": {"when": "bad_feedback", "to": "draft"},
        "few-stars": {"when": "bad_feedback", "score": "stars", "below": 3},
    }
    for name, rule in rules.items():
        api.add_dataset([], name)
        api.put(f"/datasets/{name}/collect-rule", agent="agent", **rule)
    api.refused(422, "PUT", "/datasets/low/collect-rule", {"agent": "agent", "when": "low_score", "below": 3})
    api.post("/runs/r1/scores", name="polite", passed=False)

    polite = [run(number, output="please") for number in (1, 2, 3)]
    report(api, *polite, run(4), run(5, session="s"))
    settled(api)
    given = [{"run": f"r{number}", "name": "stars", "value": number} for number in (2, 3)]
    api.post("/feedback", feedback=[*given, {"run": "r5", "passed": False}, {"run": "r1", "passed": False}])
    api.post("/runs/r3/scores", source="person", name="polite", passed=False)

    def collected(path):
        return [(each["input"], each["expected"]) for each in api.every(f"/datasets/{path}")]

    assert collected("low/candidates") == [("q4", None)]
    assert collected("disliked/items") == [("q1", None)]
    assert collected("few-stars/candidates") == [("q2", None)]


def test_feedback_that_came_first_does_not_stand_in_for_a_monitors_score(api, server):
    add_monitor(api)
    api.post("/runs/r1/scores", name="polite", passed=True)
    [ours] = report(api, run())
    settled(api, MONITOR)

    scores = api.get(f"/runs/{ours}")["scores"]
    assert {name: (each["source"], each["passed"]) for name, each in scores.items()} == {
        "polite": ("evaluator", False),
        "polite#2": ("end_user", True),
    }
    assert server.sql("SELECT outcome FROM monitored_runs WHERE run_id = %s", ours) == [("failed",)]


def test_the_reporter_sends_feedback_and_drops_only_what_is_refused(api, serve):
    api.add_agent(serve(echo).url)
    invoked, reporter = invoke(api, 1)["id"], shipworthy.Reporter("agent", url=api.url, token=api.token)

    reporter.feedback(7, "helpful", passed=False, comment="Slow.", user=3)
    reporter.feedback(invoked, value="many")
    reporter.feedback(invoked, value=2)
    assert reporter.flush(30)
    with reporter.run("Why?", run_id=7) as reported:
        reported.output = "Because."
    assert reporter.flush(30)

    assert said(api, api.every("/runs", source="reported")[0]["id"]) == [("3", "helpful", False, "Slow.")]
    assert (len(said(api, invoked)), reporter.dropped, reported.id) == (1, 1, "7")
