"""A real small model, whose poor replies must end as honest outcomes. docs/architecture.md says how to serve it."""

import os

import pytest

from tests.support.api import EXACT
from tests.support.judges import judge

URL = os.environ.get("REAL_MODEL_URL")
QUESTIONS = {"What is the capital of France? Answer in one word.": "Paris", "What is 17 times 23?": "391"}

pytestmark = [pytest.mark.skipif(not URL, reason="REAL_MODEL_URL is not set"), pytest.mark.timeout(1200)]


def test_a_small_model_as_agent_and_judge_gets_no_pass_that_it_did_not_earn(api):
    api.add_model(URL, model="openai/HuggingFaceTB/SmolLM2-135M-Instruct", input_price=0, output_price=0)
    api.post("/agents", name="agent")
    config = {"models": {"main": "judge"}, "prompts": {"system": "Be brief."}, "params": {"max_tokens": 40}}
    api.post("/agents/agent/versions", target={"kind": "prompt"}, config=config)
    api.add_dataset([{"input": question, "expected": answer} for question, answer in QUESTIONS.items()])
    names = [api.post("/evaluators", **each)["name"] for each in (EXACT, judge("The answer is correct."))]
    api.post("/evals", name="answers", agent="agent", dataset="cases", evaluators=names)

    experiment = api.get(f"/experiments/{api.start(concurrency=1)}", wait=850)

    runs = api.runs(experiment)
    assert (experiment["status"], len(runs)) == ("completed", len(QUESTIONS))
    for run in runs:
        exact, judged = run["scores"]["output"], run["scores"]["good"]
        print(f"{run['outcome']}: {run['output']!r}; the judge: {judged}")
        assert isinstance(run["output"], str)
        assert run["usage"][0]["output_tokens"] > 0
        assert run["judge_tokens"] > 0
        assert exact["passed"] == (run["output"] == run["expected"])
        assert judged["passed"] is not None or judged["reason"].startswith("The judge")
        outcomes = {True: "passed", False: "failed", None: "incomplete"}
        assert run["outcome"] == (outcomes[judged["passed"]] if exact["passed"] else "failed")
    unjudged = sum(run["scores"]["good"]["passed"] is None for run in runs)
    assert experiment["summary"]["faults"]["judge"] == experiment["summary"]["scores"]["good"]["no_score"] == unjudged
