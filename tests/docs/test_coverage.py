"""Every fenced block of the manual has a test, or a reason here for having none."""

import importlib
from pathlib import Path

from tests.support.manual import BLOCKS, CLAIMED

# A key is a block or a whole page. The `shipworthy` commands in these are still parsed, in test_commands.py.
NOT_RUN = {
    "README.md#shipworthy": "It installs the project. tests/shipworthy/cli runs the demo.",
    "README.md#tests": "It would run this suite.",
    "architecture.md#adding-an-evaluator": "It needs a server of its own. tests/web/test_new_kind.py runs it.",
    "benchmarks.md": "Benchmarks take minutes, and need a quiet machine.",
    "ci.md#github-actions": "Only GitHub runs a workflow. tests/e2e/test_action.py lints this block.",
    "ci.md#github-actions:2": "Only GitHub runs a workflow. tests/e2e/test_action.py lints this block.",
    "frameworks.md#with-overrides-and-scripted-tools": "It calls OpenAI. tests/e2e/test_frameworks.py runs these.",
    "models.md#what-a-small-model-can-do": "It needs a real model, so that test is opt-in.",
    "operating.md#a-cluster": "It needs outside servers. tests/faults/test_cluster.py runs such a cluster.",
    "operating.md#containers": "It needs a container engine.",
    "operating.md#backup-and-restore": "It would copy all other tests' data. tests/runtime/test_backups.py does both.",
    "relay.md#laptops-and-ci-runners": "It needs a second machine. tests/e2e/test_remote_runs.py stands in for one.",
    "sdk.md#a-light-install": "It installs packages. tests/e2e/test_light_install.py builds and uses that wheel.",
    "tutorial.md#1-install": "It installs the project. tests/runtime/test_wheel.py builds and uses its wheel.",
}


def test_every_block_is_tested_or_excused():
    for module in Path(__file__).parent.glob("test_*.py"):
        importlib.import_module(f"tests.docs.{module.stem}")
    unchecked = [key for key in BLOCKS if key not in CLAIMED and not {key, key.partition("#")[0]} & set(NOT_RUN)]
    assert not unchecked, "give each a test with @examples, or a reason in NOT_RUN"
    assert not [key for key in [*CLAIMED, *NOT_RUN] if "#" in key and key not in BLOCKS], "these blocks are gone"
    assert not CLAIMED & set(NOT_RUN)
