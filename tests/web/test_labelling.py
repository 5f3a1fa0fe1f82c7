"""Making a queue, labelling it from the keyboard, settling a dispute, and reading feedback."""

from playwright.sync_api import expect

from tests.support.judges import judged_eval
from tests.support.production import report, run

QUEUE = "/label-queues/spot check"


def on_run(page, position, of=3):
    expect(page.locator("#screen h2").first).to_have_text(f"Run {position} of {of}")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_label_from_the_keyboard_and_settle_a_dispute(tab, api, serve):
    judged_eval(api, serve, 3)
    experiment = api.run(pack_size=3)["id"]
    page = tab.page
    page.goto(f"{tab.base}/experiments/{experiment}")
    tab.submit("Send runs to labelling")
    tab.field("Name").fill("spot check")
    tab.field("People for each run").fill("2")
    tab.check("new")
    tab.submit("Create the queue")
    other = api.as_role("member")
    for position in (1, 2, 3):
        other.post(f"{QUEUE}/runs/{position}/labels", answers={"good": True}, comment="Their remark.")

    tab.submit("Label runs")
    on_run(page, 1)
    expect(page.locator("main")).not_to_contain_text("Their remark.")
    press(page, "Enter", "n", "Enter")
    on_run(page, 2)
    press(page, "b")
    on_run(page, 1)
    expect(page.get_by_role("radio", name="No")).to_be_checked()
    press(page, "y", "Enter")
    on_run(page, 2)
    press(page, "s")
    on_run(page, 3)
    press(page, "n", "c", *"busy", "Escape", "e", "Control+a", "7")
    tab.check("screen")
    press(page, "Control+Enter")
    tab.press("Label the 1 that you skipped")
    on_run(page, 2)
    press(page, "y", "Enter")
    tab.submit("See the results")
    tab.check("queue")

    tab.submit("Settle disputes")
    expect(page.locator("main")).to_contain_text("Their remark.")
    tab.check("dispute")
    press(page, "n", "Enter")
    expect(page.locator("main")).to_contain_text("No more disputes")
    mine = [
        (each["status"], label["answers"]["good"], label["comment"], label["expected"])
        for each in api.every(f"{QUEUE}/runs")
        for label in each["labels"][1:]
    ]
    assert mine == [("agreed", True, "", None)] * 2 + [("settled", False, "busy", 7), ("settled", False, "", None)]
    expect(tab.go(f"/experiments/{experiment}").locator("#summary")).to_contain_text("66.7%")


def test_from_bad_feedback_to_a_queue_with_a_rubric_of_its_own(tab, api):
    asked = {"input": "Where is order 7? I ordered it two weeks ago.", "output": "<b>Order 8</b> is on its way."}
    bad, _ = report(api, run(1, **asked), run(2))
    api.post("/runs/r1/scores", name="helpful", passed=False, reason="That is <another> order.", user="ann")
    api.post("/runs/r2/scores", name="stars", value=5)

    page = tab.go("/feedback")
    tab.submit(asked["input"])
    expect(page.locator("main")).to_contain_text("That is <another> order.")
    tab.check("run")
    page.goto(f"{tab.base}/runs?agent=agent&feedback=bad")
    tab.submit("Send runs to labelling")
    tab.field("Name").fill("disliked")
    for index, (name, rubric) in enumerate(
        [("correct", "It answers the question."), ("how.clear", "How clear is it?")]
    ):
        tab.press("Add a criterion") if index else None
        tab.field("Score name").nth(index).fill(name)
        tab.field("Passes when").nth(index).fill(rubric)
    tab.field("Scale").last.fill("[1, 5]")
    tab.check("rubric")
    tab.submit("Create the queue")
    tab.submit("Label runs")
    on_run(page, 1, of=1)
    press(page, "n", "4")
    tab.check("two questions")
    press(page, "Enter")
    tab.submit("See the results")
    tab.go("/labelling")

    [done] = api.every("/label-queues/disliked/runs")
    assert (done["run"], done["labels"][0]["answers"]) == (bad, {"correct": False, "how.clear": 4})
