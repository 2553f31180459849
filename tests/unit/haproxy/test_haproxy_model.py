import pytest

from tests.support.haproxy.model import HaproxyModel
from tests.support.haproxy.suite import HaproxySuite


class TestModel(HaproxySuite):
    @pytest.fixture
    def proxies(self):
        return [HaproxyModel(f"/run/haproxy/{number}.sock") for number in (1, 2)]
