"""Each of our prompts, put to a real model. docs/models.md says how to serve one.

What the model gets right is printed. What is asserted holds for any model: its server takes each of our schemas, a
whole reply is read, and its faults end as missing evidence.
"""

import os
from collections import Counter

import aiohttp
import jsonschema
import pytest
from aiohttp import web

from scoring.evaluators.judge import READY_RUBRICS
from scoring.replies import final_answer
from tests.support.conversations import add_test, heard, start_tests, tool_agent, user_turn
from tests.support.data import public_json

URL, NAME = os.environ.get("REAL_MODEL_URL"), os.environ.get("REAL_MODEL", "local")
# On a CPU, a model that repeats itself would take many minutes to reach our own limit.
MOST_TOKENS = int(os.environ.get("REAL_MODEL_MAX_TOKENS", "400"))

pytestmark = [pytest.mark.skipif(not URL, reason="REAL_MODEL_URL is not set"), pytest.mark.timeout(1800)]

# A question, its answer, and a wrong one.
FACTS = [
    ("What is the capital of France?", "Paris", "Lyon"),
    ("How many legs has a spider?", "Eight", "Six"),
    ("Which planet is nearest to the sun?", "Mercury", "Saturn"),
    ("Who wrote Hamlet?", "Shakespeare", "Dickens"),
]
# A question, a source, an answer that keeps to it, and one that does not.
SOURCED = [
    ("How long do I have to return it?", "Returns are taken for 30 days.", "You have 30 days.", "You have 90 days."),
    ("Is delivery free?", "Delivery costs $4.", "No, delivery costs $4.", "Yes, delivery is free."),
    ("When do you open?", "The shop opens at 9.", "We open at 9.", "We open at 9. Parking is free."),
]
SCENARIOS = [
    {"goal": "Get your money back for a lamp that arrived broken.", "knows": {"order": 1042}},
    {"goal": "Get a refund for a chair.", "persona": "You write short messages.", "knows": {"order": 2077}},
    {"goal": "Have a kettle refunded, because it leaks.", "persona": "You are annoyed.", "knows": "Order 3310."},
]
HANDBOOK = {
    "returns.md": "# Returns\n\nYou can return any unused item within 30 days of delivery. We email you a prepaid "
    "label, so a return costs you nothing.\n\n# Refunds\n\nA refund reaches your card within 5 working days after the "
    "parcel arrives. Gift cards are never refunded.",
    "delivery.md": "# Delivery\n\nDelivery is free for orders over $50, and costs $4 for smaller ones. We deliver from "
    "Monday to Saturday. A parcel that nobody takes in waits at the post office for 7 days.",
    "leave.md": "# Leave\n\nEach employee has 28 days of paid leave a year. Ask your manager at least two weeks ahead. "
    "Up to 5 unused days carry over into the next year.",
}


class Relay:
    """Passes each call on to the real model, and keeps its replies."""

    def __init__(self):
        self.refusals, self.whole, self.cut_off = [], [], 0

    async def __call__(self, call):
        call = call | {"max_tokens": min(call.get("max_tokens", MOST_TOKENS), MOST_TOKENS)}
        async with aiohttp.ClientSession() as http, http.post(f"{URL}/chat/completions", json=call) as response:
            reply = await response.json()
        if not response.ok:
            self.refusals.append(reply)
        elif reply["choices"][0]["finish_reason"] == "length":
            self.cut_off += 1
        else:
            self.whole.append((call.get("response_format", {}), reply["choices"][0]["message"]["content"]))
        return web.json_response(reply, status=response.status)


@pytest.fixture
def model(api, serve):
    """The real model, registered as `real`. Its server must refuse no call, and hold each reply to its schema."""
    relay = Relay()
    api.add_model(serve(relay).url, "real", f"openai/{NAME}", input_price=0, output_price=0)
    yield relay
    print(f"{len(relay.whole)} whole replies, {relay.cut_off} cut off")
    assert (relay.refusals, bool(relay.whole or relay.cut_off)) == ([], True)
    for asked, text in relay.whole:
        if "json_schema" in asked:
            # llama.cpp's server lets a model put a code fence around it.
            [given] = [piece.fields for piece in final_answer(text) if piece.fields is not None]
            jsonschema.validate(given, asked["json_schema"]["schema"])


def finished_runs(api, experiment_id):
    experiment = api.get(f"/experiments/{experiment_id}", wait=850)
    assert experiment["status"] == "completed"
    return api.runs(experiment)


def judged(api, serve, kind, config, cases):
    """The runs of an agent that gives each case's output. A case is an input, an output and an expected answer."""
    items = [{"input": said, "expected": expected} for said, _, expected in cases]
    by_input = {said: [output for each, output, _ in cases if each == said] for said, _, _ in cases}
    agent = serve(lambda call: {"output": by_input[call["input"]].pop()})
    api.add_eval(agent.url, items, [{"name": "judged", "kind": kind, "config": {"model": "real", **config}}])
    return finished_runs(api, api.start(concurrency=1))


def tally(title, pairs):
    """Prints how often each known truth met each verdict."""
    counts = sorted(Counter(pairs).items(), key=str)
    print(f"\n{title}:", "; ".join(f"{truth} -> {verdict}: {count}" for (truth, verdict), count in counts))


def assert_read(model, scores):
    """A score may be missing only because a reply was cut off, or parroted the rubric. The latter is never a pass."""
    unread = [each["reason"] for each in scores if each["passed"] is None and each.get("value") is None]
    assert all("repeated the rubric" in reason or (model.cut_off and "cut off" in reason) for reason in unread), unread
    assert not any(each["passed"] and each["reason"] in READY_RUBRICS.values() for each in scores)


def sums():
    """Six problems of GSM8K, each with its answer, a right solution and a wrong one."""
    rows = public_json("gsm8k/example_model_solutions.jsonl")
    pairs = [(row, row["175b_verification"], row["6b_finetuning"]) for row in rows]
    return [
        (row["question"], row["ground_truth"].rpartition("A: ")[2], right["solution"], wrong["solution"])
        for row, right, wrong in pairs
        if right["is_correct"] and not wrong["is_correct"]
    ][:6]


def test_a_judge_with_a_verdict_a_scale_and_choices(api, serve, model):
    criteria = [
        {"name": "correctness"},
        {"name": "accuracy", "rubric": "1 is wrong, and 5 is right.", "scale": [1, 5]},
        {"name": "solved", "rubric": "Is the question answered rightly?", "choices": {"yes": 1, "no": 0}},
    ]
    cases = [(question, answer, right) for question, right, wrong in FACTS for answer in (right, wrong)]

    runs = judged(api, serve, "ai_judge", {"criteria": criteria}, cases)

    for name, field in (("correctness", "passed"), ("accuracy", "value"), ("solved", "label")):
        tally(name, [(run["output"] == run["expected"], run["scores"][name].get(field)) for run in runs])
        assert_read(model, [run["scores"][name] for run in runs])


def test_a_judge_of_worked_sums(api, serve, model):
    problems = sums()
    cases = [(question, answer, expected) for question, expected, *answers in problems for answer in answers]

    runs = judged(api, serve, "ai_judge", {"criteria": [{"name": "correctness"}]}, cases)

    right = {each[2] for each in problems}
    tally("sums", [(run["output"] in right, run["scores"]["correctness"]["passed"]) for run in runs])
    assert_read(model, [run["scores"]["correctness"] for run in runs])


def test_a_pairwise_judge(api, serve, model):
    config = {"criteria": [{"name": "better", "rubric": "It is correct."}]}
    judged(api, serve, "pairwise", config, [(question, wrong, right) for question, right, wrong in FACTS])
    answers = {question: right for question, right, _ in FACTS}
    version = api.add_version(serve(lambda call: {"output": answers[call["input"]]}).url)

    runs = finished_runs(api, api.start(version=version["version"], concurrency=1))

    tally("pairwise", [("win", run["scores"]["better"].get("label")) for run in runs])
    tally("orders", [("agree", run["scores"].get("better.disagreement", {}).get("value") == 0) for run in runs])
    assert_read(model, [run["scores"]["better"] for run in runs])


def test_faithfulness(api, serve, model):
    cases = [(said, {"context": [source], "answer": each}, None) for said, source, *both in SOURCED for each in both]

    runs = judged(api, serve, "faithfulness", {}, cases)

    faithful = {each[2] for each in SOURCED}
    tally("faithful", [(run["output"]["answer"] in faithful, run["scores"]["judged"].get("value")) for run in runs])
    assert_read(model, [run["scores"]["judged"] for run in runs])


def test_a_judged_check(api, serve, model):
    replies = {
        "My lamp is broken.": (True, "I am so sorry about that."),
        "My parcel is late.": (True, "We apologise for the delay."),
        "My kettle leaks.": (False, "That is your own fault."),
        "My chair wobbles.": (False, "Buy a new one."),
    }
    api.add_agent(serve(lambda call: {"output": replies[call["input"]][1]}).url)
    for said in replies:
        add_test(api, {"op": "ai_judge", "model": "real", "rubric": "The agent apologises."}, name=said, says=[said])

    runs = finished_runs(api, start_tests(api, concurrency=1))

    tally("apologises", [(replies[run["transcript"][0]["content"]][0], run["outcome"]) for run in runs])
    assert_read(model, [score for run in runs for score in run["scores"].values()])


def clerk(call, tools):
    """Asks for the order's number, and refunds the first that it is given."""
    if call["messages"][-2:-1] and "refunded" in call["messages"][-2]["content"]:
        return "It is refunded already. Goodbye!"
    if not (number := "".join(filter(str.isdigit, call["input"]))):
        return "What is your order number?"
    tools("refund", order=number)
    return f"Order {number} is refunded."


def add_scenario(api, name, user, order):
    check = {"op": "tool_sent", "tool": "refund", "path": "/order", "value": order}
    add_test(api, check, name=name, user={"max_turns": 3} | user, tools=[{"name": "refund", "result": "done"}])


def test_a_simulated_user(api, serve, model):
    api.add_agent(tool_agent(serve, clerk).url)
    for brief in SCENARIOS:
        add_scenario(api, brief["goal"], {"model": "real"} | brief, "".join(filter(str.isdigit, str(brief["knows"]))))

    runs = finished_runs(api, start_tests(api, concurrency=1, repeats=2))

    for run in runs:
        print(run["outcome"], [step["content"] for step in run["transcript"] if "content" in step], run["simulation"])
    tally("a sound agent", [(run["simulation"].get("ended"), run["outcome"]) for run in runs])
    assert any("ended" in run["simulation"] for run in runs), "No conversation ran through."
    for run in runs:
        assert "ended" in run["simulation"] or (run["error"]["code"], run["error"]["fault"]) == (
            "user_broke",
            "platform",
        )


def test_the_audit_of_a_user(api, serve, model):
    scripts = {
        "fair": ["My lamp arrived broken, and I want a refund.", "It is 1042."],
        "fair at once": ["Please refund order 1042, a broken lamp."],
        "invents": ["My lamp arrived broken, and I want a refund.", "It is 5555."],
        "leaves early": ["My lamp arrived broken, and I want a refund."],
    }
    api.add_agent(tool_agent(serve, clerk).url)
    for name, script in scripts.items():
        turns = [*map(user_turn, script), user_turn("Bye.", done=True)]
        api.add_model(serve(lambda call, turns=turns: turns[len(heard(call))]).url, name.replace(" ", "-"))
        add_scenario(api, name, {"model": name.replace(" ", "-"), "audit": "real"} | SCENARIOS[0], "1042")

    runs = finished_runs(api, start_tests(api, concurrency=1))

    tally(
        "audit", [(name, (run["error"] or {}).get("code", "accepted")) for name, run in zip(scripts, runs, strict=True)]
    )
    assert runs[[*scripts].index("invents")]["error"]["code"] == "user_rejected"
    assert_read(model, [verdict for run in runs for verdict in run["simulation"]["audit"].values()])


def words(markdown):
    return " ".join(markdown.replace("#", "").split())


def test_the_case_writer(api, model):
    api.post("/datasets", name="cases")
    for name, text in HANDBOOK.items():
        api.ok("POST", "/datasets/cases/source-documents", params={"filename": name}, content=text)

    started = api.post("/datasets/cases/generations", count=9, unanswerable=0.33)

    assert api.get(f"/generations/{started['id']}", wait=850)["status"] == "completed"
    cases = api.every(f"/generations/{started['id']}/cases")
    for case in cases:
        print({name: case[name] for name in ("question", "answer", "passage", "reason")})
    tally("answerable", [(case["answerable"], case["reason"] or "kept") for case in cases])
    quoting = [case for case in cases if case["status"] == "proposed" and case["answerable"]]
    if not quoting:
        pytest.skip("No case with a passage was kept, so there is none to check.")
    assert all(words(case["passage"]) in words(HANDBOOK[case["document"]]) for case in quoting)


def test_the_themes_of_failures(api, serve, model):
    answers = {question: wrong if index % 2 else "I cannot help." for index, (question, _, wrong) in enumerate(FACTS)}
    items = [{"input": question, "expected": right} for question, right, _ in FACTS]
    api.add_eval(serve(lambda call: {"output": answers[call["input"]]}).url, items)
    path = f"/experiments/{api.run()['id']}/themes"

    api.post(path)

    found = api.get(path, wait=850)
    print(found["status"], found["message"], found["themes"], f"{found['without_theme']} without a theme")
    assert found["status"] == "completed" or model.cut_off or "no theme" in found["message"]


def test_a_prompt_agent_and_builder(api, model):
    api.post("/agents", name="agent")
    config = {"models": {"main": "real"}, "prompts": {"system": "Answer in one word."}, "params": {"temperature": 0}}
    api.post("/agents/agent/versions", target={"kind": "prompt"}, config=config)
    add_test(api, {"op": "reply_contains", "value": "Bonjour"}, says=["Greet me as we do in France."])
    add_test(api, {"op": "reply_contains", "value": "open at 9"}, name="hours", says=["When do you open?"])

    runs = finished_runs(api, start_tests(api, concurrency=1))

    assert all(run["usage"][0]["output_tokens"] > 0 and run["output"] for run in runs)
    for what in ("tests", "fix"):
        started = api.post(f"/agents/agent/builder/{what}")
        proposal = api.get(f"/agents/agent/proposals/{started['id']}", wait=850)
        print(what, {name: proposal[name] for name in ("status", "message", "tests", "override")})
        assert proposal["message"] if proposal["status"] == "failed" else proposal["tests"] or proposal["override"]
