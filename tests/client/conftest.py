import pytest

from tests.client.desk import Desk, make_workspace


@pytest.fixture(scope="module")
def space(server):
    return make_workspace(server)


@pytest.fixture
def desk(space):
    with Desk(space) as opened:
        yield opened


@pytest.fixture
def keys(desk):
    return desk.keys
