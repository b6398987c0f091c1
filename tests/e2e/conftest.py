"""Fixtures for tests that use gputurn as a user would. See harness.py."""

import pytest

from harness import Instance


@pytest.fixture
def gputurn():
    """A private instance, whose processes are all gone when the test ends."""
    with Instance() as instance:
        yield instance
