import pytest

from tests.support.kea_model import KeaModel
from tests.support.kea_suite import KeaSuite


class TestModel(KeaSuite):
    @pytest.fixture
    def daemons(self):
        return [KeaModel(v, f"http://kea-{n}:800{v}/") for v in (4, 6) for n in (1, 2)]
