"""Which edits give an agent another image."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

from shipworthy.evalfile.loader import load
from shipworthy.hosting.agents import folder_image, hosted
from shipworthy.hosting.evaluators import HostedEvaluators
from shipworthy.hosting.processes import Place
from tests.shipworthy.hosting.calls import call
from tests.support.projects import write_files

PYTHON = "python: agent.py:agent"
ADD_ROOT = "sys.path.insert(0, str(pathlib.Path(__file__).parent.parent))"
AT_THE_TOP = f"import pathlib, sys\n{ADD_ROOT}\nfrom bot.words import CITY\ndef agent(x): return CITY"
IN_A_FUNCTION = "def agent(x):\n    from bot import (  # (late)\n        words,\n    )\n    return words.CITY"
BOT = {"bot/__init__.py": "", "bot/words.py": "from .deep import CITY", "bot/deep.py": "CITY = 'Paris'"}
CHECKS = {
    "evals/checks.py": "def right(output):\n    import limits\n    return True",
    "evals/limits.py": "MOST = 1",
    "evals/words/rude.txt": "bah",
}


class Repository:
    def __init__(self, root):
        self.root = root
        root.mkdir()
        subprocess.run(["git", "init", "-q", root], check=True)

    def write(self, files, agent=PYTHON):
        evaluator = "{name: right, python: checks.py:right, files: ['words/*.txt']}"
        text = f"agent: {{name: a, {agent}}}\nevals: [{{name: e, dataset: cases.jsonl, evaluators: [{evaluator}]}}]"
        write_files(self.root, {"evals/shipworthy.yaml": text, "evals/cases.jsonl": "{}", **CHECKS, **files})

    def virtualenv(self):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", self.root / ".venv"], check=True)
        return next(self.root.glob(".venv/lib/*/site-packages"))

    def opened(self):
        file = load(self.root / "evals")
        return file, Place(file.folder, file.environment, self.root.parent / "agent.log")

    def image(self):
        file, place = self.opened()
        if not file.spec.agent.python:
            return folder_image(file, "entry", ())
        with hosted(file, place) as process:
            process.ready()
            return process.image

    def edits_that_count(self, *names):
        counted, before = [], self.image()
        for name in names:
            with (self.root / name).open("a") as file:
                file.write("\n# edited\n")
            if (after := self.image()) != before:
                counted.append(name)
            before = after
        return counted


@pytest.fixture
def repository(tmp_path, monkeypatch):
    monkeypatch.setenv("SHIPWORTHY_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    return Repository(tmp_path / "repository")


@pytest.mark.parametrize(
    "source",
    [
        AT_THE_TOP,
        f"import pathlib, sys\n{ADD_ROOT}\n{IN_A_FUNCTION}",
        f"def agent(x):\n    import pathlib, sys; {ADD_ROOT}; import os, bot.words as w\n    return w.CITY",
    ],
)
def test_imported_modules_count_wherever_they_lie(repository, source):
    repository.write({**BOT, "evals/agent.py": source, "bot/prompt.txt": "Be brief."})
    edited = ["bot/deep.py", "bot/prompt.txt", "bot/unused.py", "README.md"]
    assert repository.edits_that_count(*edited) == edited[:2]


def test_a_package_that_is_loaded_by_computed_names_counts_whole(repository):
    source = f"import importlib, pathlib, sys\n{ADD_ROOT}\ndef agent(x): importlib.import_module(f'bot.{{x}}')"
    repository.write({**BOT, "evals/agent.py": source})
    assert repository.edits_that_count("bot/deep.py") == ["bot/deep.py"]


def test_a_file_that_the_code_names_counts_unless_git_ignores_it(repository):
    source = "def agent(x): return ROOT / 'prompts' / 'system.txt', open('../state.db'), open('../.env')"
    files = {"prompts/system.txt": "", "state.db": "a", ".env": "A=1", ".gitignore": "*.db"}
    repository.write({"evals/agent.py": source, **files})
    assert repository.edits_that_count("prompts/system.txt", "state.db", ".env") == ["prompts/system.txt"]


@pytest.mark.parametrize("agent", [PYTHON, "command: python agent.py"])
def test_the_projects_installed_packages_count_and_libraries_do_not(repository, tmp_path, agent):
    repository.write({"evals/agent.py": f"{IN_A_FUNCTION}\n    import copied, library"}, agent)
    write_files(tmp_path / "elsewhere", BOT)
    packages = repository.virtualenv()
    origin = json.dumps({"url": repository.root.as_uri(), "dir_info": {}})
    write_files(
        packages, {"editable.pth": str(tmp_path / "elsewhere"), "copied/__init__.py": "", "library/__init__.py": ""}
    )
    write_files(
        packages, {"copied-1.dist-info/direct_url.json": origin, "copied-1.dist-info/RECORD": "copied/__init__.py,,"}
    )
    edited = [tmp_path / "elsewhere/bot/deep.py", packages / "copied/__init__.py", packages / "library/__init__.py"]
    assert repository.edits_that_count(*edited) == edited[:2]


@pytest.mark.parametrize("command", ["python agent.py", "PYTHONPATH=.. python -m bot.words", "uvicorn agent:app"])
def test_a_python_command_counts_what_it_imports(repository, command):
    repository.write({**BOT, "evals/agent.py": AT_THE_TOP}, f"command: '{command}'")
    assert repository.edits_that_count("bot/deep.py", "bot/unused.py") == ["bot/deep.py"]


@pytest.mark.parametrize("agent", ["command: npm start", "url: 'http://127.0.0.1:9'"])
def test_any_other_program_counts_all_the_source_files_of_its_repository(repository, agent):
    repository.write({"src/app.ts": "", "server.py": "", "dist/app.js": "", ".gitignore": "dist"}, agent)
    assert repository.edits_that_count("src/app.ts", "server.py", "dist/app.js", "README.md") == [
        "src/app.ts",
        "server.py",
    ]


@pytest.mark.parametrize("agent", [PYTHON, "command: python agent.py", "url: 'http://127.0.0.1:9'"])
def test_evaluators_and_cases_count_only_if_the_agent_uses_them(repository, agent):
    edited = ["evals/checks.py", "evals/words/rude.txt", "evals/shipworthy.yaml", "evals/cases.jsonl"]
    repository.write({"evals/agent.py": "def agent(x): return x", "evals/test_checks.py": "import checks"}, agent)
    assert repository.edits_that_count(*edited) == []
    write_files(repository.root, {"evals/agent.py": "def agent(x):\n    import checks\n    open('words/rude.txt')"})
    assert repository.edits_that_count(*edited) == edited[:2]


@pytest.mark.parametrize("reads", ["glob('*.txt')", "os.listdir('words')", "open(f'words/{x}.txt')"])
def test_an_evaluators_data_counts_if_the_agent_may_read_it_too(repository, reads):
    repository.write({"evals/agent.py": f"def agent(x): return {reads}"})
    assert repository.edits_that_count("evals/words/rude.txt", "evals/limits.py") == ["evals/words/rude.txt"]


def test_the_image_is_the_same_in_another_checkout(repository, tmp_path):
    repository.write({**BOT, "evals/agent.py": AT_THE_TOP})
    first = repository.image()
    repository.root = shutil.copytree(repository.root, tmp_path / "other")
    assert repository.image() == first


def test_an_edit_that_keeps_size_and_time_is_what_runs(repository):
    repository.write({**BOT, "evals/agent.py": AT_THE_TOP})
    module = repository.root / "bot/deep.py"
    for city in ("Paris", "Nancy"):
        module.write_text(f"CITY = '{city}'")
        os.utime(module, (10**9, 10**9))
        file, place = repository.opened()
        place.environment.pop("PYTHONDONTWRITEBYTECODE", None)
        with hosted(file, place) as process:
            process.ready()
            reply = call(process, "answer", 1)[1]
            assert (reply["output"], reply["image"]) == (city, process.image)


def test_an_evaluators_image_covers_its_modules_elsewhere(repository):
    repository.write({**BOT, "evals/checks.py": AT_THE_TOP.replace("agent(x)", "right(output)")})

    def image():
        with ExitStack() as stack:
            return HostedEvaluators(*repository.opened(), stack).ready().spec.evals[0].evaluators[0]["config"]["image"]

    repository.image = image
    assert repository.edits_that_count("bot/deep.py", "bot/unused.py") == ["bot/deep.py"]
