import pytest

from tests.support.server import Server, eventually


@pytest.fixture(scope="package")
def fault_server(tmp_path_factory):
    """With short histories, so that faults also fall around a continue-as-new."""
    with Server(tmp_path_factory.mktemp("faults"), model_workers=1, children_per_history=3) as running:
        yield running


@pytest.fixture
def server(fault_server):
    """A server whose processes a test may kill or freeze. The next test begins once it has recovered."""
    eventually(fault_server.is_healthy)
    return fault_server
