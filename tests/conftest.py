import os

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

from tests.support.migrations import OldDatabase  # noqa: E402
from tests.support.projects import Project, repository  # noqa: E402
from tests.support.server import Server  # noqa: E402
from tests.support.stand_ins import StandIns  # noqa: E402

# No server that a test's command starts outlives it, unless the test says so.
os.environ["SHIPWORTHY_LINGER_SECONDS"] = "0"
# A property test tries the same examples each time, and a busy machine cannot fail it.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Slow folders go first and quick ones last, so that parallel workers finish together.
FOLDER_ORDER = {"faults": 0, "runtime": 1, "e2e": 2, "web": 3, "shipworthy": 4, "models": 6, "scoring": 7}


def pytest_configure(config):
    # Otherwise xdist starts with the files that have the most tests, which are the quick ones.
    config.option.loadscopereorder = False


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: FOLDER_ORDER.get(item.nodeid.removeprefix("tests/").partition("/")[0], 5))


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Shared by all tests that do not kill or stop anything."""
    with Server(tmp_path_factory.mktemp("home"), model_workers=1) as running:
        yield running


@pytest.fixture
def api(server):
    """An admin of an environment that this test has to itself."""
    return server.new_environment()


@pytest.fixture
def serve():
    """`serve(behave)` starts a stand-in agent or model."""
    stand_ins = StandIns()
    yield stand_ins.serve
    stand_ins.close()


@pytest.fixture
def old_database(server):
    """`old_database("0001")` makes an empty database at that migration."""
    made = []

    def make(revision):
        made.append(OldDatabase(server, revision))
        return made[-1]

    yield make
    for database in made:
        database.drop()


@pytest.fixture
def env(tmp_path):
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("SHIPWORTHY_", "GITHUB_", "CI_"))
    }
    return inherited | {"SHIPWORTHY_HOME": str(tmp_path / "home"), "SHIPWORTHY_LINGER_SECONDS": "0"}


@pytest.fixture
def project(tmp_path, env, api):
    return Project(tmp_path / "project", env | {"SHIPWORTHY_URL": api.url, "SHIPWORTHY_TOKEN": api.token})


@pytest.fixture
def repo(project):
    repository(project.folder)
    return project
