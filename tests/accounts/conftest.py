import pytest

from tests.accounts.team import Team


@pytest.fixture
def team(db):
    return Team()
