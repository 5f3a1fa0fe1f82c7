"""The examples of numbers, judges and sweeps."""

import pytest

from scoring.evaluators import build_evaluator
from tests.support.manual import BLOCKS, CLAIMED, examples
from tests.support.projects import write_files

CONFIGS = {
    "evaluators.md#retrieval-ranked-ids": ("retrieval", 10),
    "evaluators.md#trajectory-tool-calls": ("trajectory", 1),
    "judges.md#scales-and-choices": ("ai_judge", 3),
    "judges.md#faithfulness-claim-by-claim": ("faithfulness", 1),
    "judges.md#pairwise-better-than-the-baseline": ("pairwise", 1),
}
CLAIMED.update(CONFIGS)
AGENT = """
import shipworthy

@shipworthy.capability(models={"main": "large"}, prompts={"system": ""}, params={"k": 0})
def agent(x, context: shipworthy.Context):
    return x + abs(context.config.params["k"] - 5) + len(context.config.prompts["system"])
"""


@pytest.mark.parametrize("key", CONFIGS)
def test_a_config_is_one_of_its_kind(key):
    kind, scores = CONFIGS[key]
    assert len(build_evaluator(kind, BLOCKS[key].json).score_names(None)) == scores


@examples(
    listed="measuring.md#metrics", function="measuring.md#metrics:2", sweep="sweeps.md#sweeps", run="sweeps.md#sweeps:2"
)
def test_a_sweep_ranked_by_a_metric(listed, function, sweep, run, project, terminal):
    keys = "".join(f"  {line}\n" for line in f"dataset: cases.jsonl\n{listed.text}\n{sweep.text}".splitlines())
    file = f"agent: {{name: support, python: agent.py:agent}}\nevals:\n- name: answers\n{keys}"
    files = {"shipworthy.yaml": file, "checks.py": function.text, "short.txt": "", "long.txt": "Be brief."}
    write_files(project.write(AGENT, range(12)).folder, files)

    terminal.follow(run)
    assert "k=5 is the best on rmse" in project.call("sweep", "--try", "params.k=1", "--try", "params.k=5")
