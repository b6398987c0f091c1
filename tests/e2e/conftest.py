"""Fixtures for tests that use gputurn as a user would. See harness.py."""

import resource

import pytest

from harness import Instance


@pytest.fixture(autouse=True, scope="session")
def nothing_to_repair():
    """Or every `run` would say that it has raised this limit."""
    _, hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (hard, hard))


@pytest.fixture
def gputurn():
    """A private instance, whose processes are all gone when the test ends."""
    with Instance() as instance:
        yield instance
