"""Cases, result codes and Hypothesis strategies for the tests of pure logic."""

import asyncio
import json

from hypothesis import strategies as st

from scoring.aggregate import result_code
from scoring.evaluators import build_evaluator
from scoring.evaluators.base import ModelReply, scores_of
from scoring.scores import Case

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)
PASS = result_code("passed", None, {"right": True})
FAIL = result_code("failed", None, {"right": False})
CRASH = result_code("error", "agent", {})
ASKED = result_code("asked", None, {})
CANCELLED = result_code("error", "platform", {})
UNJUDGED = result_code("incomplete", "judge", {"right": True, "tone": None})
UNSCORED = result_code("no_scores", None, {})
pieces = st.sampled_from(["{{", "}}", "{", "}", "'", '"', " ", "a", "input", ".", "\\", "\n", "{{ input }}", "é", "%"])
braced_text = st.lists(pieces, max_size=8).map("".join)


def case(output, expected=None, schema=None):
    return Case("the question", expected, output, output, schema)


def item_result(*codes):
    return f"[{','.join(sorted(codes))}]"


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


class Model:
    """Stands for the calls of a grader. It gives these replies in turn, or what a function makes of the material."""

    def __init__(self, *replies):
        self.replies, self.asked = list(replies), []

    async def ask_model(self, model, messages, **options):
        self.asked.append({"messages": messages, **options})
        reply = self.replies[(len(self.asked) - 1) % len(self.replies)]
        return ModelReply(reply(json.loads(messages[-1]["content"])) if callable(reply) else reply)

    async def call_code(self, code, request):
        return self.replies[0]


def graded(evaluator, reply, run=None):
    """The scores of any evaluator. `reply` is a `Model`, or what one is to say."""
    calls = reply if isinstance(reply, Model) else Model(reply)
    return asyncio.run(scores_of(evaluator, run or case("hello"), calls))


def question(evaluator, run):
    """What the model is sent."""
    graded(evaluator, model := Model(None), run)
    return model.asked[0]


def judge_of(*names):
    return build_evaluator(
        "ai_judge", {"model": "m", "criteria": [{"name": n, "rubric": "Is {it} so?"} for n in names]}
    )


def verdict(passed, reason="It is so.", key="kind"):
    return json.dumps({key: {"reason": reason, "passed": passed}})


JUDGE = judge_of("kind")


def conversation(*transcript, expected=None):
    return Case(None, expected, None, None, transcript=transcript, rounds=1)
