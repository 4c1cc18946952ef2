"""The project that every lifecycle case works on, and each way to drive a run in it."""

import pytest

from tests.lifecycle.drivers import DRIVERS, prepare_project


@pytest.fixture
def agent(repo):
    return prepare_project(repo)


@pytest.fixture(params=DRIVERS)
def driver(request, repo, agent):
    return DRIVERS[request.param](repo, agent)
