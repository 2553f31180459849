import itertools

import pytest

from tests.support.kea.guest_suite import GuestSuite
from tests.support.kea.model import KeaModel
from tests.support.kea.suite import KeaSuite


class TestModel(KeaSuite):
    @pytest.fixture
    def daemons(self):
        return [KeaModel(v, f"http://kea-{n}:800{v}/") for v in (4, 6) for n in (1, 2)]


class TestGuests(GuestSuite):
    @pytest.fixture
    def make_kea(self):
        numbers = itertools.count(1)
        return lambda version, **how: KeaModel(version, f"http://kea-{next(numbers)}/", **how)
