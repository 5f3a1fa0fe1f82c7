import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support.migrations import OldDatabase  # noqa: E402
from tests.support.server import Server  # noqa: E402
from tests.support.stand_ins import StandIns  # noqa: E402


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
