"""The oldest HAProxy that the manual allows."""

import contextlib

import pytest

from tests.support.haproxy_daemon import HaproxyDaemon
from tests.support.haproxy_suite import HaproxySuite


class TestOldHaproxy(HaproxySuite):
    @pytest.fixture
    def proxies(self):
        with contextlib.ExitStack() as stack:
            pair = [stack.enter_context(HaproxyDaemon(suite="bookworm")).start() for _ in range(2)]
            assert pair[0].admin("show version").startswith("2.6.")
            yield pair
