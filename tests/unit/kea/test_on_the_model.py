import itertools

import pytest

from neutron_lsn.kea.upkeep.declines import Declines
from tests.support.kea.answers import DECLINE, REBIND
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

    def test_a_decline_that_is_counted_before_it_blocks_the_address_is_noticed(self, site):
        port = site.build(is_supplied=False).add_port(20)
        site.network.apply()
        site.ask(site.first, REBIND, port, 20)
        declines, counted = Declines(site.catalogue()), site.first.declines + 1
        site.first.declines = counted
        assert list(declines.new_network_ids()) == []
        site.ask(site.first, DECLINE, port, 20)
        site.first.declines = counted
        assert list(declines.new_network_ids()) == [site.network.id]
        assert list(declines.new_network_ids()) == []
