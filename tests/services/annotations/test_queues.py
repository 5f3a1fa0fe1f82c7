"""Labelling queues: the draw, blind work, disputes, expected answers, and the corrected rate."""

import pytest

from shipworthy import Client
from tests.support.judges import config, judge, judged_eval, lenient_unless_strict, try_config
from tests.support.monitors import add_monitor, settled
from tests.support.production import report, run
from tests.support.stand_ins import echo

QUEUE = "/label-queues/sample"


def person(api, name):
    return type(api)(api.url, api.post("/tokens", name=name, role="member")["token"])


def work(api, answer, most=1000, queue=QUEUE):
    """Label runs as they are handed out, and return their outputs. `answer` gives the body, or None to skip."""
    seen = []
    while len(seen) < most and (task := api.post(f"{queue}/next")["run"]):
        body = answer(task["output"])
        api.post(f"{queue}/runs/{task['position']}/{'labels' if body else 'skip'}", **body or {})
        seen.append(task["output"])
    return seen


def below(limit):
    return lambda output: {"answers": {"good": output < limit}}


def test_people_work_blind_and_a_dispute_is_settled(api, serve):
    judged_eval(api, serve, 6)
    experiment, ann, bo = api.run(pack_size=10), person(api, "ann"), person(api, "bo")
    made = api.post("/label-queues", name="sample", experiment=experiment["id"], labels_per_run=2)
    assert (made["runs"], made["rubric"]) == (6, config()["criteria"])

    order = work(ann, below(3))
    task = bo.post(f"{QUEUE}/next")["run"]
    assert (task["yours"], task["questions"][0]["rubric"]) == (None, "It is good.")
    assert not any(word in str(task) for word in ("ann", "passed", "reason", experiment["id"]))
    assert [(each["run"], each["labels"]) for each in bo.every(f"{QUEUE}/runs")] == [(None, [])] * 6
    assert work(bo, below(4)) == order
    assert api.post(f"{QUEUE}/next")["run"] is None

    found = api.get(QUEUE)
    [people] = found["agreement"]
    assert (found["done"], found["disputed"], people["agreed"], people["pairs"]) == (6, 1, 5, 6)
    assert people["alpha"] == pytest.approx(1 - (2 / 12) / (2 * 7 * 5 / 132))
    [judges] = api.get("/agreement", evaluator="tone")["criteria"]
    assert (judges["marks"], judges["agreed"], judges["disputed"], judges["sampled"]["marks"]) == (5, 3, 1, 5)

    [dispute] = api.every(f"{QUEUE}/runs", status="disputed")
    ann.post(f"{QUEUE}/runs/{dispute['position']}/labels", answers={"good": True}, settles=True)
    [decided] = api.every(f"{QUEUE}/runs", status="settled")
    labels = [(each["by"], each["answers"]["good"], each["settles"]) for each in decided["labels"]]
    assert labels == [("ann", False, False), ("bo", True, False), ("ann", True, True)]
    assert (api.get(QUEUE)["agreement"], api.get(QUEUE)["corrected"][0]["rate"]) == ([people], pytest.approx(4 / 6))

    api.delete(QUEUE)
    [judges] = api.get("/agreement", evaluator="tone")["criteria"]
    assert (judges["marks"], judges["agreed"], judges["disputed"]) == (6, 4, 0)


def test_no_label_reaches_an_experiments_results(api, serve):
    judged_eval(api, serve, 10, require={"items_passed": 0.9})
    experiment = api.run(pack_size=10)
    runs, export = api.runs(experiment), api.send("GET", f"/experiments/{experiment['id']}/export").text
    for each in runs[-2:]:
        assert api.post(f"/runs/{each['id']}/scores", name="good", passed=True)["source"] == "person"
    api.refused(422, "POST", f"/runs/{runs[0]['id']}/scores", {"passed": True, "source": "end_user"})

    api.patch("/evaluators/tone", config=config("It is fine."))
    again = api.wait(api.post(f"/experiments/{experiment['id']}/rescore")["id"])

    assert (api.runs(experiment), api.send("GET", f"/experiments/{experiment['id']}/export").text) == (runs, export)
    assert (again["gate"]["result"], again["summary"]["items_passed"]) == ("failed", 8)
    scores = api.get(f"/runs/{runs[-1]['id']}")["scores"]
    assert [(name, each["source"], each["passed"]) for name, each in scores.items()] == [
        ("good", "evaluator", False),
        ("good#2", "person", True),
    ]
    assert len(api.every("/marks", evaluator="tone")) == 2


def test_only_a_random_sample_corrects_the_judge(api, serve):
    judged_eval(api, serve, 40)
    experiment = api.run(pack_size=40)
    corrected = f"/experiments/{experiment['id']}/corrected"
    api.put("/marks", run=api.runs(experiment)[0]["id"], score="good", right=False, sampled=True)
    api.post("/label-queues", name="failed", experiment=experiment["id"], filter={"outcome": "passed"})
    assert sorted(work(api, below(4), queue="/label-queues/failed")) == list(range(8))
    assert api.every(corrected) == []

    api.post("/label-queues", name="sample", experiment=experiment["id"], size=10, seed=1)
    first = work(api, below(4))
    [few] = api.every(corrected)
    assert api.post(f"{QUEUE}/runs", size=100)["runs"] == 40
    [skipped] = work(api, lambda _: None, 1)
    rest = work(api, below(4))
    [gap] = api.every(corrected)
    assert api.post(f"{QUEUE}/next", skipped=True)["run"]["output"] == skipped
    work(api, below(4))
    [whole] = api.every(corrected)

    assert first != sorted(first)
    assert sorted([*first, skipped, *rest]) == list(range(40))
    assert [(each["labels"], each["skipped"]) for each in (few, gap, whole)] == [(10, 0), (39, 1), (40, 0)]
    assert (whole["judge_rate"], whole["rate"], whole["runs"]) == (0.2, pytest.approx(0.1), 40)
    # The draw differs each time. The skipped run widens only the end that its true label does not favour.
    low, high = whole["interval"]
    assert few["interval"][1] > gap["interval"][1] >= high > 0.1 > low >= gap["interval"][0]
    assert (gap["interval"][0] < low, gap["interval"][1] > high) == (skipped < 4, skipped >= 4)
    api.refused(409, "POST", f"{QUEUE}/runs", {"size": 1})


def test_a_monitors_judge_is_corrected_and_tried_on_the_labels(api, serve):
    api.add_model(serve(lenient_unless_strict).url, input_price=1, output_price=1)
    api.add_agent(serve(echo).url)
    report(api, run(99, output=0))
    add_monitor(api, [judge()])
    report(api, *(run(number, output=number) for number in range(9)), run(9, output=9, session="s"))
    settled(api)
    assert api.post("/label-queues", name="sample", agent="agent", monitor="watch")["runs"] == 10
    report(api, run(100, output=0))
    work(api, below(5))
    settled(api)

    [rate] = Client(api.url, api.token).label_queues.corrected_of_monitor("agent", "watch")
    assert (rate["runs"], rate["judge_rate"], rate["rate"]) == (10, 0.8, pytest.approx(0.5))
    assert api.get(QUEUE)["corrected"] == [rate]
    api.refused(409, "POST", f"{QUEUE}/runs", {"size": 1})
    [tried] = try_config(api, config=config("Be strict."))["criteria"]
    assert (tried["before"]["agreed"], tried["after"]["agreed"], tried["after"]["marks"]) == (6, 8, 9)
    assert [len(each.every("/marks", evaluator="tone")) for each in (api, api.as_role("builder"))] == [10, 9]


def test_two_people_get_different_runs_and_answers_must_fit_the_rubric(api):
    report(api, *(run(number, input=f"refund {number % 2}") for number in range(6)), run(7, error="Down."))
    api.post("/runs/r1/scores", passed=False)
    rubric = [
        {"name": "clear", "rubric": "How clear is {{ input }}?", "scale": [1, 5], "threshold": 4},
        {"name": "tone", "rubric": "Its tone.", "choices": {"warm": 1, "cold": 0}},
    ]
    new = {"name": "sample", "agent": "agent", "rubric": rubric}
    for field, change in [
        ("rubric", {"rubric": None}),
        ("rubric.0.scale", {"rubric": [rubric[0] | {"scale": [5, 1]}]}),
        ("filter.colour", {"filter": {"colour": "red"}}),
        ("filter.since", {"filter": {"since": "soon"}}),
    ]:
        assert api.refused(422, "POST", "/label-queues", new | change)["errors"][0]["field"] == field
    api.refused(422, "POST", "/label-queues", new | {"filter": {"q": "nothing"}})
    assert api.post("/label-queues", **new | {"name": "bad", "filter": {"feedback": "bad"}})["runs"] == 1
    made = api.post("/label-queues", **new, filter={"q": '"refund 1"'})
    assert (made["runs"], made["is_random_sample"]) == (3, False)

    mine, theirs = (each.post(f"{QUEUE}/next")["run"] for each in (api, person(api, "bo")))
    assert (mine["position"], theirs["position"], api.post(f"{QUEUE}/next")["run"]) == (1, 2, mine)
    assert mine["questions"][0]["rubric"] == "How clear is refund 1?"
    labels, good = f"{QUEUE}/runs/1/labels", {"clear": 4, "tone": "warm"}
    for answers in ({"clear": 4}, good | {"clear": 6}, good | {"clear": 2.5}, good | {"clear": True}, good | {"x": 1}):
        api.refused(422, "POST", labels, {"answers": answers})
    api.refused(409, "POST", labels, {"answers": good, "settles": True})
    api.post(labels, answers=good | {"clear": 1}, comment="Hm.")
    api.post(labels, answers=good)
    [done] = api.every(f"{QUEUE}/runs", status="agreed")
    stored = [
        (each["passed"], each["value"], each["label"], each["reason"])
        for each in api.every(f"/runs/{done['run']}/scores")
        if each["source"] == "person"
    ]
    assert stored == [(True, 4, None, ""), (None, 1, "warm", "")]


def test_labels_become_expected_answers(api, serve):
    def answer(output):
        return {"answers": {"good": output == 0}, "expected": "fixed" if output == 1 else None}

    judged_eval(api, serve, 3)
    api.post("/label-queues", name="sample", experiment=api.run()["id"])
    order = work(api, answer)
    disputed = f"{QUEUE}/runs/{order.index(1) + 1}/labels"
    person(api, "bo").post(disputed, answers={"good": True}, expected="overruled")
    assert api.post(f"{QUEUE}/save-expected", dataset="early", new=True)["added"] == 1
    api.post(disputed, answers={"good": False}, settles=True)
    saved = api.post(f"{QUEUE}/save-expected")
    assert (saved["updated"], saved["no_answer"]) == (2, 1)
    assert [item["expected"] for item in api.every("/datasets/cases/items")] == [0, "fixed", None]

    api.add_dataset([], "live")
    api.put("/datasets/live/collect-rule", agent="agent", when="bad_feedback", to="draft")
    report(api, *(run(number, output=number) for number in range(3)))
    api.post("/runs/r1/scores", passed=False)
    api.post("/label-queues", name="live", agent="agent", rubric=config()["criteria"])
    work(api, answer, queue="/label-queues/live")
    counts = [api.post("/label-queues/live/save-expected", dataset="live") for _ in range(2)]
    assert [(each["added"], each["updated"], each["kept"]) for each in counts] == [(1, 1, 0), (0, 0, 2)]
    assert [(item["input"], item["expected"]) for item in api.every("/datasets/live/items")] == [
        ("q1", "fixed"),
        ("q0", 0),
    ]
