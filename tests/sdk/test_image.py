import subprocess

import pytest

from shipworthy.hosting.image import image_of


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize("git", ["none", "own", "ignored by an outer one"])
def test_the_image_follows_code_and_prompts_and_nothing_else(tmp_path, monkeypatch, git):
    folder = tmp_path / "project"
    monkeypatch.setenv("SHIPWORTHY_HOME", str(folder / "home"))
    write(folder, {"agent.py": "a", "prompts/system.txt": "one", ".gitignore": "out/"})
    if git != "none":
        write(tmp_path, {".gitignore": "project/"})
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
    write(folder, noise)
    assert image_of(folder) == first
    write(folder, {"prompts/system.txt": "two"})
    assert image_of(folder) != first
