"""The examples of feedback and labelling."""

import shipworthy
from tests.support.judges import judged_eval
from tests.support.manual import Block, examples
from tests.support.production import report, run


@examples(script="feedback.md#end-users-feedback")
def test_feedback_from_the_sdk(script, python, api):
    assert python(script, shipworthy=shipworthy)["reporter"].flush(30)
    assert [(each["by"], each["passed"]) for each in api.every("/feedback")] == [("ann", False)]


@examples(
    body="feedback.md#over-http",
    reading="feedback.md#reading-it",
    collecting="feedback.md#collecting-bad-runs",
    queue="labelling.md#making-a-queue",
)
def test_feedback_and_what_follows(body, reading, collecting, queue, terminal, api):
    [ours] = report(api, run(id="req-8f2", agent="support", user="ann", input="Where is order 7?"))
    api.add_dataset([])
    assert api.post("/runs/req-8f2/scores", **body.json)["run"] == ours
    terminal.follow(reading, collecting)
    assert api.get("/datasets/cases/collect-rule")["below"] == 0.5
    assert api.post("/label-queues", **queue.json)["runs"] == 1


@examples(create="labelling.md#labelling", corrected="labelling.md#labelling:2")
def test_labelling(create, corrected, terminal, shell, api, serve):
    judged_eval(api, serve, 10)
    terminal.ids["exp_3f9a1c07b2e4"] = api.run(pack_size=10)["id"]
    terminal.follow(create)
    drawn = [api.get(f"/label-queues/spot-check/runs/{position}")["output"] for position in range(1, 11)]
    shell(Block("sh", "shipworthy labels work spot-check"), typed="".join("y\n" if n < 6 else "n\n" for n in drawn))
    terminal.follow(corrected)
    member = api.as_role("member")
    member.post(f"/label-queues/spot-check/runs/{drawn.index(7) + 1}/labels", answers={"good": True})
    assert "Disputed runs: 1." in shell(Block("sh", "shipworthy labels show spot-check"))
    rest = "shipworthy labels settle spot-check\nshipworthy labels save spot-check"
    assert "updated: 7" in shell(Block("sh", rest), typed="maybe\ny\n")
