"""Which labels the agent gives an IPAM driver, and when."""

import pytest

from neutron_lsn.ipam_drivers.errors import IPAMUnreachable
from neutron_lsn.ipam_drivers.sql.subnet import SqlSubnet
from tests.support import payloads
from tests.support.payloads import floating_ip, port
from tools.lab.waiting import eventually

OUTER = {"device_owner": "network:floatingip", "device_id": "fip", "name": ""}
PUBLIC = {"network_id": "public", "subnet_id": "v4"}


@pytest.fixture
def given(world, monkeypatch):
    """Each call's labels by address, with the addresses that IPAM held on the private subnet."""
    calls = []

    def note(subnet, labels):
        if labels:
            calls.append((dict(labels), set(world.ipam())))
        return 0

    monkeypatch.setattr(SqlSubnet, "set_address_labels", note)
    world.driver.keeps_labels = True
    world.put(payloads.network(), payloads.subnet())
    public = payloads.subnet("v4", "public", cidr="198.51.100.0/24", enable_dhcp=False)
    world.put(payloads.network("public"), public | {"gateway_ip": None, "allocation_pools": []})
    world.put(port("F", "198.51.100.7", **PUBLIC, **OUTER))
    world.start()
    calls.clear()
    return calls


def test_a_rename_labels_that_port_alone_and_reads_nothing(world, given):
    world.put(port("A", name="web"), port("B", "192.0.2.11", name="db"))
    given.clear()
    reads = world.neutron.calls["get_network_info"]
    world.put(port("A", name="www", revision=2))
    assert [{a: each.name for a, each in labels.items()} for labels, _ in given] == [
        {"192.0.2.10": "www"}
    ]
    assert world.neutron.calls["get_network_info"] == reads


@pytest.mark.parametrize(
    ("fields", "dns_name"),
    [
        ({"dns_name": ""}, ""),
        ({"dns_assignment": [{"fqdn": "web.cloud.test."}]}, "web.cloud.test."),
        ({"dns_assignment": [{"fqdn": "web.cloud.test."}], "dns_domain": "a.test."}, "web.a.test."),
        (
            {"dns_assignment": [{"fqdn": "web.p.test."}], "dns_domain": "<user_id>.t."},
            "web.p.test.",
        ),
        ({"dns_name": "web.cloud.test.", "dns_domain": "a.test."}, "web.cloud.test."),
        ({"dns_assignment": "damaged"}, None),
        ({"name": None, "dns_domain": "a.test."}, None),
    ],
)
def test_a_ports_dns_name(world, given, fields, dns_name):
    world.put(port("A", **{"name": "web", "dns_name": "web"} | fields))
    assert given[-1][0]["192.0.2.10"].dns_name == dns_name


def test_a_floating_ip_waits_for_its_fixed_address_and_is_then_forgotten(world, given):
    def linked():
        ours = [(labels.get("198.51.100.7"), held) for labels, held in given]
        return [("192.0.2.10" in held) for each, held in ours if each and each.floating_ip]

    world.notify("floatingip.update.end", {"floatingip": floating_ip()})
    world.put(port("A"))
    eventually(lambda: not world.agent.cache.get("public").state.floating_ips)
    assert (linked()[0], linked()[-1]) == (False, True)
    world.idle()
    given.clear()
    world.resync()
    assert (len(given), linked()) == (2, [])


def test_no_guest_waits_for_its_labels_and_they_are_retried(world, given, monkeypatch):
    def fail(subnet, labels):
        raise IPAMUnreachable("it is down")

    with monkeypatch.context() as outage:
        outage.setattr(SqlSubnet, "set_address_labels", fail)
        world.put(port("A", name="web"))
        assert ("A" in world.neutron.ready, world.agent.status.waiting) == (True, {})
    eventually(lambda: any("192.0.2.10" in labels for labels, _ in given))


def test_a_driver_that_keeps_none_is_not_asked(world, given):
    world.driver.keeps_labels = False
    world.start()
    given.clear()
    world.put(port("A", name="web"))
    world.notify("floatingip.update.end", {"floatingip": floating_ip()})
    assert (given, world.agent.cache.get("public").state.floating_ips) == ([], {})
