"""No Kea server's writes wait for another server."""

import threading

import pytest

from neutron_lsn.backend.conformance.harness import FakeAgent
from neutron_lsn.kea.api import catalogue
from tests.support.database import database_in_memory
from tests.support.haproxy.model import HaproxyModel
from tests.support.haproxy.suite import Site
from tests.support.kea.model import KeaModel


@pytest.mark.parametrize("stalls_on", ["class-list", "reservation-add"])
def test_a_server_gets_its_reservation_while_another_stalls(stalls_on, monkeypatch):
    monkeypatch.setattr(catalogue, "_REUSE_SECONDS", 0)
    site = Site([HaproxyModel(f"/run/haproxy/{n}.sock") for n in (1, 2)], database_in_memory())
    quick, slow = site.kea, KeaModel(4, "http://kea-2:8004/")
    network = FakeAgent(site.backend(more_keas=[slow])).add_network("192.0.2")
    network.apply()
    reserved, waits, send_quickly, send_slowly = threading.Event(), [], quick.send, slow.send

    def note(request, timeout):
        if request["command"] == "reservation-add":
            reserved.set()
        return send_quickly(request, timeout)

    def stall(request, timeout):
        if request["command"] == stalls_on:
            waits.append(reserved.wait(10))
        return send_slowly(request, timeout)

    quick.send, slow.send = note, stall
    network.lsn.invalidate()
    network.add_port("192.0.2.10")
    network.apply()
    assert waits == [True]
