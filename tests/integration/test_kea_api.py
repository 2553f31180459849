"""The back end against the control sockets of real Kea daemons, with no guests."""

import contextlib

import pytest

from tests.support.kea_daemon import KeaDaemon
from tests.support.kea_suite import KeaSuite


class TestKea(KeaSuite):
    @pytest.fixture
    def daemons(self):
        with contextlib.ExitStack() as stack:
            yield [stack.enter_context(KeaDaemon(version)).start() for version in (4, 4, 6, 6)]
