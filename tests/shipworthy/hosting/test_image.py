import subprocess

import pytest

from shipworthy.hosting.image import image_of
from tests.support.projects import write_files


@pytest.mark.parametrize("git", ["none", "own", "ignored by an outer one"])
def test_the_image_follows_code_and_prompts_and_nothing_else(tmp_path, monkeypatch, git):
    folder = tmp_path / "project"
    monkeypatch.setenv("SHIPWORTHY_HOME", str(folder / "home"))
    write_files(folder, {"agent.py": "a", "prompts/system.txt": "one", ".gitignore": "out/"})
    if git != "none":
        write_files(tmp_path, {".gitignore": "project/"})
        subprocess.run(["git", "init", "-q", folder if git == "own" else tmp_path], check=True)
    first = image_of(folder)
    noise = {
        "out/x": "x",
        ".env": "KEY=1",
        "env/pyvenv.cfg": "x",
        "env/lib/x.py": "x",
        "__pycache__/a.pyc": "x",
        "home/x": "x",
        "smoke.yaml": "agent: {python: agent.py:agent}\nevals: [{dataset: data/cases.csv}]",
        "data/cases.csv": "x",
        "result.json": '{"shipworthy_report": 1}',
    }
    write_files(folder, noise)
    assert image_of(folder) == first
    write_files(folder, {"prompts/system.txt": "two"})
    assert image_of(folder) != first
