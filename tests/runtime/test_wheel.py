import os
import subprocess
import sys
import tomllib
import zipfile
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from tests.support.data import ROOT
from tests.support.server import Server

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
SERVER = {"activities", "api", "models", "runtime", "scoring", "services", "web", "workflows", "worker.py"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return installed(ROOT, tmp_path_factory.mktemp("wheel"))


def installed(project, folder, *options):
    """What a wheel adds to site-packages. Like `uv build`, `build` makes the sdist, and then the wheel from that."""
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, *options, project]
    subprocess.run(build, cwd=folder, check=True)
    [wheel] = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


def run_from(site, *arguments):
    """With `site` ahead of this checkout on the path."""
    env = os.environ | {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1"}
    return subprocess.check_output([sys.executable, "-P", "-m", "shipworthy", *arguments], env=env, text=True)


@pytest.mark.parametrize("project", [".", "sdk"])
def test_the_wheel_from_the_sdist_has_all_that_the_wheel_from_a_checkout_has(project, tmp_path_factory):
    through_sdist = installed(ROOT / project, tmp_path_factory.mktemp("sdist"))
    assert files_in(through_sdist) == files_in(installed(ROOT / project, tmp_path_factory.mktemp("direct"), "--wheel"))
    assert files_in(through_sdist / "shipworthy") >= files_in(ROOT / "shipworthy")
    [licence] = through_sdist.glob("*.dist-info/licenses/LICENSE")
    assert licence.read_text() == (ROOT / "LICENSE").read_text()


def test_it_prints_its_version(site):
    assert run_from(site, "--version") == f"shipworthy {PROJECT['version']}\n"


@pytest.mark.parametrize(("name", "next_release"), [("regex", "{major}.0"), ("jsonschema", "{same}.{minor}")])
def test_a_library_whose_private_parts_we_use_cannot_move_past_what_is_tested(name, next_release):
    [allowed] = [each.specifier for each in map(Requirement, PROJECT["dependencies"]) if each.name == name]
    tested = Version(metadata.version(name))
    assert tested in allowed
    assert next_release.format(same=tested.major, major=tested.major + 1, minor=tested.minor + 1) not in allowed


def test_the_wheel_adds_only_shipworthy(site):
    assert [entry.name for entry in site.iterdir() if entry.suffix != ".dist-info"] == ["shipworthy"]
    assert {entry.name for entry in (site / "shipworthy/_server").iterdir()} == SERVER


def test_the_wheel_serves_even_with_the_users_models_on_the_path(site, tmp_path):
    for name in SERVER - {"worker.py"} | {"worker"}:
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the project shadowed the server')")
    server = Server(tmp_path / "home", cwd=tmp_path)
    server.env["PYTHONPATH"] = f"{tmp_path}:{site}"
    with server:
        family = server.family()
        assert any(str(site / "shipworthy/_server/runtime/leftovers.py") in each.cmdline() for each in family)


def test_the_launcher_loads_no_library():
    loaded = "import sys; before = set(sys.modules); import shipworthy.launcher; print(*set(sys.modules) - before)"
    names = subprocess.check_output([sys.executable, "-P", "-c", loaded], text=True).split()
    assert {name.partition(".")[0] for name in names} - sys.stdlib_module_names == {"shipworthy"}
