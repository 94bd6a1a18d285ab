import pytest

from play.hosting import serving


@pytest.fixture
def server(tmp_path):
    with serving(tmp_path) as client:
        yield client


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One server for a module's tests, which spares each of them the planner's start."""
    with serving(tmp_path_factory.mktemp("saves")) as client:
        yield client
