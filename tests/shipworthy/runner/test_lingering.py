"""The server that a command starts, and that stays after it."""

import json
import os
import shutil

import httpx
import psutil
import pytest

from shipworthy import launcher
from shipworthy.client import Client
from shipworthy.errors import ShipworthyError
from shipworthy.runner import stamp
from shipworthy.runner.server import linger_seconds
from tests.support.projects import Project, write_file
from tests.support.server import Server, all_gone, eventually
from tests.support.stand_ins import after, chat_reply, echo


@pytest.fixture
def shell(tmp_path, env):
    """`shell(name, KEY=value)` is a project folder with an environment of its own. All have the same home."""
    made = []

    def make(name, **variables):
        lingering = {"SHIPWORTHY_LINGER_SECONDS": "120", "SHIPWORTHY_MODEL_WORKERS": "1"}
        made.append(Project(tmp_path / name, env | lingering | variables).write())
        return made[-1]

    yield make
    made[0].call("stop")


def family_of(pid):
    return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]


def test_it_stays_for_the_next_command_and_gives_way_to_serve(shell, tmp_path):
    first, second = shell("first", OPENAI_API_KEY="one", OTHER="x"), shell("second", OPENAI_API_KEY="two")
    link = first.run()["url"]  # This returns only once nothing holds the command's output.
    status = first.json("status")
    family = family_of(status["pid"])

    assert (status["state"], status["linger_seconds"], status["work"]) == ("ready", 120, {})
    assert link.startswith(status["url"])
    assert httpx.get(link, follow_redirects=True, trust_env=False).status_code in (200, 401)
    assert not [each for each in family if each.cwd() == str(first.folder) or "OTHER" in each.environ()]
    # No model takes its key from the server, so another key is no reason for another server.
    second.call("datasets", "create", "more")
    assert second.json("status")["pid"] == status["pid"]

    with Server(tmp_path / "home") as served:
        assert all_gone(family)
        assert len(first.json("experiments", "list")) == 1
        assert "`serve` started it" in first.call("status")
        assert first.json("stop")["stopped"]
        assert served.process.wait(5) == 0
    assert (first.json("status")["running"], first.json("stop")["stopped"]) == (False, False)


def test_two_shells_at_once_each_use_their_own_key(shell, serve):
    model = serve(lambda call: chat_reply("x"))
    shells = {key: shell(key, OPENAI_API_KEY=key, OPENAI_BASE_URL=model.url) for key in ("one", "two")}
    for key, each in shells.items():
        write_file(each, None, cases=[{"input": key, "expected": "x"}], prompt={"model": "m", "instructions": "Say x."})
        file = each.folder / "shipworthy.yaml"
        file.write_text(file.read_text().replace('"a"', f'"{key}"').replace('"answers"', f'"{key}"'))

    for run in [each.start("run") for each in shells.values()]:
        said = run.communicate()
        assert run.returncode == 0, said

    sent = zip(model.calls, model.headers, strict=True)
    keys = {call["messages"][-1]["content"]: headers["authorization"] for call, headers in sent}
    assert keys == {"one": "Bearer one", "two": "Bearer two"}


def test_model_workers_start_only_when_a_model_is_called(shell, serve, tmp_path):
    project, model = shell("project"), serve(lambda call: chat_reply("x"))
    project.call("models", "create", "m", "openai/m", "--api-base", model.url)
    project.run()
    children = lambda: json.loads((tmp_path / "home" / "server.json").read_text())["children"]  # noqa: E731
    assert "model-1" not in children()

    write_file(project, None, cases=[{"input": "q", "expected": "x"}], prompt={"model": "m", "instructions": "Say x."})
    file = project.folder / "shipworthy.yaml"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"models": []}))
    project.call("run")

    assert "model-1" in children()


def test_it_stops_by_itself_but_not_before_its_work_is_done(shell, serve, tmp_path):
    agent, home = serve(echo), tmp_path / "home"
    project = shell("project", SHIPWORTHY_LINGER_SECONDS="6", SHIPWORTHY_MODEL_WORKERS="0")
    write_file(project, agent.url, cases=[1]).run()
    server = Server(home).info()
    family, alive_at_answer = family_of(server["pid"]), []

    def answer(call):
        alive_at_answer.append(Server(home).info().get("ready"))
        return echo(call)

    agent.behave = after(9, answer)
    Client(server["url"], (home / "token").read_text()).experiments.start("answers")

    eventually(lambda: all_gone(family))
    assert alive_at_answer == [True]
    assert not (home / "server.json").exists()


@pytest.mark.parametrize(
    ("variables", "seconds"),
    [({}, 900), ({"CI": "true"}, 0), ({"CI": "false"}, 900), ({"CI": "1", "SHIPWORTHY_LINGER_SECONDS": "5"}, 5)],
)
def test_it_does_not_linger_in_ci(monkeypatch, variables, seconds):
    monkeypatch.setattr(os, "environ", variables)
    assert linger_seconds() == seconds


def test_a_bad_time_is_refused(monkeypatch):
    monkeypatch.setenv("SHIPWORTHY_LINGER_SECONDS", "-1")
    with pytest.raises(ShipworthyError, match="whole number"):
        linger_seconds()


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("ANTHROPIC_API_KEY", {"keys"}),
        ("AWS_SECRET_ACCESS_KEY", {"keys"}),
        ("AWS_PROFILE", {"addresses"}),
        ("GROQ_API_BASE", {"addresses"}),
        ("https_proxy", {"addresses"}),
        ("shipworthy_secret_key", {"settings"}),
        ("PYTHONPATH", {"python"}),
        ("SHIPWORTHY_TOKEN", set()),
        ("TERM_SESSION_ID", set()),
    ],
)
def test_a_variable_is_compared_or_else_withheld(monkeypatch, name, parts):
    before = stamp.stamp()
    monkeypatch.setenv(name, "/changed")

    assert {part for part, digest in stamp.stamp().items() if digest != before[part]} == parts
    assert (name in stamp.server_environment()) == bool(parts)


def test_a_relative_path_keeps_its_meaning(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "key.json").touch()
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "key.json")
    monkeypatch.setenv("SHIPWORTHY_HOME", "home")

    given = stamp.server_environment()
    assert [given["GOOGLE_APPLICATION_CREDENTIALS"], given["SHIPWORTHY_HOME"]] == [
        f"{tmp_path}/key.json",
        f"{tmp_path}/home",
    ]


def test_an_edit_of_any_source_changes_the_stamp(monkeypatch, tmp_path):
    root = launcher.server_folder()
    packages = {path.parent.name for path in root.glob("*/__init__.py")} - {"tests", "benchmarks"}
    files = [tmp_path / name / "deep" / "page.html" for name in packages] + [tmp_path / "worker.py"]
    monkeypatch.setattr(stamp, "__file__", str(tmp_path / "shipworthy" / "runner" / "stamp.py"))
    seen = {stamp.stamp()["code"]}
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        for text in ("new", "edited"):
            file.write_text(text)
            seen.add(stamp.stamp()["code"])
    shutil.copytree(tmp_path / "api" / "deep", tmp_path / "api" / "__pycache__")
    seen.add(stamp.stamp()["code"])

    assert len(seen) == 1 + 2 * len(files)
