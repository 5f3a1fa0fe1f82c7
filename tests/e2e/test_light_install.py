"""`shipworthy-sdk`, installed by its path into a fresh virtualenv, and what starting up loads."""

import shutil
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from tests.support.data import ROOT


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder, uv = tmp_path_factory.mktemp("light"), shutil.which("uv")
    subprocess.run([sys.executable, "-m", "venv", *(["--without-pip"] if uv else []), folder], check=True)
    install = [uv, "pip", "install", "--refresh-package", "shipworthy-sdk", "--python", folder] if uv else None
    install = install or [folder / "bin/pip", "install", "--no-compile"]
    subprocess.run([*install, "--quiet", "--constraint", "constraints.txt", "./sdk"], cwd=ROOT, check=True)
    return folder


def light(venv, project, *arguments, **more):
    env = {name: value for name, value in (project.env | more).items() if name not in ("VIRTUAL_ENV", "PYTHONPATH")}
    command = [venv / "bin/shipworthy", *arguments]
    return subprocess.run(command, cwd=project.folder, env=env, capture_output=True, text=True)


def test_it_holds_the_whole_package_and_neither_the_server_nor_its_libraries(venv):
    [site] = venv.glob("lib/*/site-packages")

    def files(package):
        return {path.relative_to(package) for path in package.rglob("*.*") if "__pycache__" not in path.parts}

    assert files(site / "shipworthy") == files(ROOT / "shipworthy")
    server = {"_server", "api", "models", "fastapi", "litellm", "psycopg", "sqlalchemy", "temporalio", "uvicorn"}
    assert not server & {path.name for path in [*site.iterdir(), *(site / "shipworthy").iterdir()]}


def test_an_agent_runs_from_it_through_a_relay(venv, project, api):
    agent = (
        f"import sys, shipworthy\n@shipworthy.capability\ndef agent(x): return x if sys.prefix == {str(venv)!r} else 0"
    )
    done = light(venv, project.write(agent), "run", SHIPWORTHY_TOKEN=api.as_role("member").token)
    assert (done.returncode, "2/2" in done.stdout) == (0, True), done.stdout + done.stderr


@pytest.mark.parametrize("command", ["serve", "worker", "run", "demo", "mcp"])
def test_a_command_that_needs_more_says_what_to_install(venv, project, command):
    done = light(venv, project.write(), command, SHIPWORTHY_URL="")
    [line] = done.stderr.splitlines()
    assert (done.returncode, "install" in line) == (2, True)


def test_it_prints_its_own_name_and_version(venv, project):
    version = tomllib.loads((ROOT / "sdk/pyproject.toml").read_text())["project"]["version"]
    assert light(venv, project.write(), "--version").stdout == f"shipworthy-sdk {version}\n"


def test_the_two_distributions_agree():
    whole, sdk = (tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"] for folder in (".", "sdk"))
    for field in ("version", "requires-python", "scripts", "entry-points"):
        assert sdk.get(field) == whole.get(field)
    of_whole = {each.name: each for each in map(Requirement, whole["dependencies"])}
    for needed in map(Requirement, [*sdk["dependencies"], *sdk["optional-dependencies"]["mcp"]]):
        # The server may need a newer release than an agent does.
        [oldest] = [bound.version for bound in of_whole[needed.name].specifier if bound.operator == ">="]
        assert oldest in needed.specifier, needed


def loaded_by(code):
    report = "import atexit, sys; before = set(sys.modules)\n"
    report += "atexit.register(lambda: print(*set(sys.modules) - before, file=sys.stderr))\n"
    done = subprocess.run([sys.executable, "-c", report + code], capture_output=True, text=True, check=True)
    return {name for name in done.stderr.split() if name.partition(".")[0] not in sys.stdlib_module_names}


def test_importing_loads_nothing_else_and_the_sdk_loads_no_library():
    assert loaded_by("import shipworthy") == {"shipworthy"}
    names = loaded_by("from shipworthy import Agent, Client, Context, tool")
    assert {name.partition(".")[0] for name in names} == {"shipworthy"}


def test_help_loads_no_heavy_library():
    names = loaded_by("sys.argv = ['shipworthy', '--help']; from shipworthy.cli import main; main()")
    assert "typer" in names
    assert not names & {"aiohttp", "dotenv", "mcp", "pydantic", "rich", "yaml", "shipworthy.runner.session"}
