from contextlib import ExitStack

import pytest

from tests.runtime.support import Team


@pytest.fixture
def team(kg):
    with ExitStack() as stack:
        members = Team(kg, stack)
        members.disband()
        stack.callback(members.disband)
        yield members
