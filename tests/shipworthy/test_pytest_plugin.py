"""The pytest plugin, in a pytest of its own."""

from tests.support.data import ROOT
from tests.support.projects import run_pytest, wrong_below


def test_a_project_that_does_not_ask_pays_nothing(project):
    project.write()
    (project.folder / "test_own.py").write_text(
        "import sys\n"
        "def test_own():\n"
        "    loaded = {name for name in sys.modules if name.startswith(('shipworthy', 'yaml', 'pydantic'))}\n"
        "    assert loaded == {'shipworthy', 'shipworthy.pytest_plugin'}\n"
    )
    assert "1 passed in" in run_pytest(project, code=0)


def test_collecting_starts_nothing_and_needs_no_key(project, api):
    project.write("open('began', 'w')", agent_more="config: {params: {key: '${NO_SUCH_KEY}'}}")
    (project.folder / "tests").mkdir()
    for more in ("", "testpaths = tests"):
        (project.folder / "pytest.ini").write_text(f"[pytest]\nshipworthy_files = shipworthy.yaml\n{more}")
        assert run_pytest(project, "--collect-only", code=0).count("shipworthy.yaml::answers") == 1
    assert not (project.folder / "began").exists()
    assert api.every("/agents") == []
    assert "line 1: agent.config.params.key: the environment has no NO_SUCH_KEY" in run_pytest(project, code=1)


def test_an_eval_fails_readably(project):
    project.write()
    assert "1 passed" in run_pytest(project, "shipworthy.yaml", "-m", "shipworthy", code=0)
    project.write(wrong_below(2))
    shown = run_pytest(project, "shipworthy.yaml::answers", code=1)
    assert all(part in shown for part in ("1/2 (50.0%) items", "item 1: 1 (passed in the baseline)", "got -1"))


def test_each_conversation_test_is_an_item(project, api):
    file, branch = str(ROOT / "examples/support/shipworthy.yaml"), "--shipworthy-branch=main"
    shown = run_pytest(project, file, branch, "-p", "no:cacheprovider", code=1)
    assert all(part in shown for part in ("1 failed, 3 passed", "refund is called exactly", "user: Please refund"))
    assert "1 passed, 3 deselected" in run_pytest(project, file, branch, "-k", "owns", "-p", "no:cacheprovider", code=0)
    assert [run["summary"]["items"] for run in api.every("/agents/refunds/test-runs")] == [1, 4]
