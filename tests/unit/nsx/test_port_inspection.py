"""The agent's part of `port-report`, with each link in IPAM and NSX broken in turn."""

import re
import threading

import pytest

from neutron_lsn.agent.sync import port_inspection
from neutron_lsn.ipam_drivers.address_requests import Owner
from neutron_lsn.ipam_drivers.errors import IPAMUnreachable
from neutron_lsn.nsx.lsn import NsxLsn
from tests.support.payloads import NET, SUBNET, port, router_port, subnet_v6

A = port("A")
ADDRESS = A["fixed_ips"][0]["ip_address"]


@pytest.fixture
def served(world):
    world.put(router_port(), A)
    return world


def inspect(world, port_id=A["id"]):
    return world.agent.control.inspect_port(NET, port_id, with_backend=True)


def failing(world, port_id=A["id"]):
    found = [each for each in inspect(world, port_id) if each.fails]
    assert all(each.remedy for each in found)
    return [f"{each.link} {each.state}: {each.detail} / {each.remedy}" for each in found]


def test_a_served_port_has_four_sound_links_and_nothing_is_written(served):
    writes = sum(
        n for (method, _), n in served.agent.backend.request_counts().items() if method != "GET"
    )
    found = inspect(served)
    assert [(each.link, each.state) for each in found] == [
        (link, "ok") for link in ("ipam", "dhcp", "options", "metadata")
    ]
    assert f"gives {ADDRESS} to {A['mac_address']}" in found[1].detail
    counts = served.agent.backend.request_counts()
    assert sum(n for (method, _), n in counts.items() if method != "GET") == writes


FAULTS = {
    "ipam broken: .* has no record": lambda w: w.driver.get_subnet(SUBNET).deallocate(ADDRESS),
    "ipam broken: .* another port": lambda w: w.driver.get_subnet(SUBNET).set_owner(
        ADDRESS, Owner("other")
    ),
    "dhcp broken: NSX has no LSN": lambda w: w.nsx.state.lsns.clear(),
    "dhcp broken: the LSN has no port": lambda w: w.lsn().ports.clear(),
    "dhcp broken: .* has DHCP off": lambda w: setattr(w.lsn(), "dhcp_enabled", False),
    "dhcp broken: .* not plugged in": lambda w: w.unplug(),
    "dhcp broken: .* has no entry": lambda w: w.lsn_port().dhcp_hosts.pop(ADDRESS),
    "options broken: .*routers 192.0.2.99": lambda w: w.lsn_port().dhcp_options.update(
        routers="192.0.2.99"
    ),
    "metadata broken: .* no identity": lambda w: w.lsn_port().metadata_hosts.pop(ADDRESS),
    "metadata broken: .* instance other": lambda w: (
        w.lsn_port().metadata_hosts[ADDRESS].update(instance_id="other")
    ),
}


@pytest.mark.parametrize("expected", FAULTS)
def test_a_fault_is_named_and_net_sync_repairs_it(served, expected):
    FAULTS[expected](served)
    [found] = failing(served)
    assert re.match(f"{expected}.* net-sync {NET}$", found)
    served.agent.control.sync(NET, may_delete=False)
    assert failing(served) == []


def test_a_port_whose_event_was_lost_is_missed_everywhere(served):
    served.put(lost := port("B", "192.0.2.11"), tell=False)
    assert [line.split()[0] for line in failing(served, lost["id"])] == ["ipam", "dhcp", "metadata"]


def test_what_nsx_refuses_or_cannot_give_is_not_left_to_net_sync(served):
    refused = port("B", "192.0.2.11")
    served.nsx.behaviour.refuse = refused["mac_address"]
    served.put(refused, subnet_v6(mode="dhcpv6-stateful"))
    assert re.match("dhcp broken: .*its lease is refused", failing(served, refused["id"])[0])
    six = {"subnet_id": "subnet-v6", "ip_address": "2001:db8:1::9"}
    options = [{"opt_name": "mtu", "opt_value": "1400", "ip_version": 4}]
    served.put(A | {"fixed_ips": [*A["fixed_ips"], six], "extra_dhcp_opts": options})
    assert [line.split()[0] for line in failing(served) if "roll" in line] == ["dhcp", "options"]


def test_what_the_controller_does_not_show_cannot_be_seen(served):
    served.nsx.behaviour.read_status = 405
    assert {line.split()[1] for line in failing(served)} == {"unknown:"}


def test_a_part_that_fails_or_hangs_hides_no_other(served, monkeypatch):
    def fail(subnet_id):
        raise IPAMUnreachable("the store is down")

    monkeypatch.setattr(port_inspection, "_PATIENCE_SECONDS", 2)
    over = threading.Event()
    for get_subnet, why in ((fail, "the store is down"), (lambda _: over.wait(9), "IPAM has not")):
        monkeypatch.setattr(served.driver, "get_subnet", get_subnet)
        [found] = failing(served)
        assert found.startswith(f"ipam unknown: {why}")
    over.set()


def test_a_back_end_without_its_own_inspection_is_judged_by_its_diff(served, monkeypatch):
    monkeypatch.delattr(NsxLsn, "inspect_port")
    assert failing(served) == []
    options = [{"opt_name": "mtu", "opt_value": "1400", "ip_version": 4}]
    served.put(port("B", "192.0.2.11", extra_dhcp_opts=options))
    assert "no per-port DHCP options" in failing(served, "B")[0]
    served.lsn_port().dhcp_hosts.pop(ADDRESS)
    assert A["mac_address"] in failing(served)[0]
