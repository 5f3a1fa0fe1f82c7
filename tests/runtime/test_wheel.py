import subprocess
import sys
import zipfile

import pytest

from shipworthy.launcher import command, server_folder
from tests.runtime.servers import Server, environment, running

SERVER = {"activities", "api", "models", "runtime", "scoring", "services", "web", "workflows", "worker.py"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """What installing the wheel adds to site-packages."""
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=server_folder())
    [wheel] = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


def test_the_wheel_adds_only_shipworthy(site):
    assert [entry.name for entry in site.iterdir() if entry.suffix != ".dist-info"] == ["shipworthy"]
    assert {entry.name for entry in (site / "shipworthy/_server").iterdir()} == SERVER


def test_the_wheel_serves_even_with_the_users_models_on_the_path(site, tmp_path):
    for name in SERVER - {"worker.py"} | {"worker"}:
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the project shadowed the server')")
    env = environment(tmp_path / "home") | {"PYTHONPATH": f"{tmp_path}:{site}"}
    with running(command("serve", "--port", 0), env, cwd=tmp_path) as process:
        assert "is ready" in process.stdout.readline()
        family = Server(tmp_path / "home", process).family()
        assert any(str(site / "shipworthy/_server/runtime/leftovers.py") in each.cmdline() for each in family)


def test_the_launcher_loads_no_library():
    loaded = "import sys; before = set(sys.modules); import shipworthy.launcher; print(*set(sys.modules) - before)"
    names = subprocess.check_output([sys.executable, "-P", "-c", loaded], text=True).split()
    assert {name.partition(".")[0] for name in names} - sys.stdlib_module_names == {"shipworthy"}
