import pytest

from tests.clients.packages import DotnetProjects, NodeProject


@pytest.fixture(scope="session")
def node_project(tmp_path_factory):
    return NodeProject(tmp_path_factory.mktemp("node"))


@pytest.fixture(scope="session")
def dotnet_projects(tmp_path_factory):
    return DotnetProjects(tmp_path_factory.mktemp("dotnet"))
