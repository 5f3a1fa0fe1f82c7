"""The examples of feedback and labelling."""

import re

import shipworthy
from tests.support.judges import judged_eval
from tests.support.manual import Block, examples
from tests.support.production import report, run


def lines(text):
    return [line.split() for line in text.splitlines() if line.strip()]


@examples(script="feedback.md#end-users-feedback")
def test_feedback_from_the_sdk(script, python, api):
    assert python(script, shipworthy=shipworthy)["reporter"].flush(30)
    assert [(each["by"], each["passed"]) for each in api.every("/feedback")] == [("ann", False)]


@examples(
    body="feedback.md#over-http",
    reading="feedback.md#reading-it",
    output="feedback.md#reading-it:2",
    collecting="feedback.md#collecting-bad-runs",
    queue="labelling.md#making-a-queue",
)
def test_feedback_and_what_follows(body, reading, output, collecting, queue, shell, api):
    [ours] = report(api, run(id="req-8f2", agent="support", user="ann"))
    api.add_dataset([])
    assert api.post("/runs/req-8f2/scores", **body.json)["run"] == ours
    shown = lines(shell(reading))
    assert all(line in shown for line in lines(output.text))
    shell(collecting)
    assert api.get("/datasets/cases/collect-rule")["below"] == 0.5
    assert api.post("/label-queues", **queue.json)["runs"] == 1


@examples(commands="labelling.md#labelling", output="labelling.md#labelling:2")
def test_labelling(commands, output, shell, api, serve):
    judged_eval(api, serve, 10)
    experiment = api.run(pack_size=10)["id"]
    shown = shell(Block("sh", commands.text.replace("exp_3f...", experiment)), typed="y\nn\n" * 5)
    wording = re.sub(r"\d[\d,.]*", "N", " ".join(output.text.split()).removesuffix("."))
    assert wording in re.sub(r"\d[\d,.]*", "N", shown)
    member = api.as_role("member")
    member.post("/label-queues/spot-check/runs/2/labels", answers={"good": True})
    assert "Disputed runs: 1." in shell(Block("sh", "shipworthy labels show spot-check"))
    rest = "shipworthy labels settle spot-check\nshipworthy labels save spot-check"
    assert "updated: 6" in shell(Block("sh", rest), typed="maybe\ny\n")
