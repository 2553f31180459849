"""A guest's address, host name and identity."""

import pytest

from neutron_lsn.model.guest import hosts, identities
from neutron_lsn.model.resources import FixedIp, Network, Port, Subnet
from neutron_lsn.model.snapshot import Snapshot

V4, V6 = Subnet("v4", "n", "10.0.0.0/24"), Subnet("v6", "n", "2001:db8::/64")
FIXED = FixedIp("v4", "10.0.0.9"), FixedIp("v6", "2001:db8::9"), FixedIp("other", "10.1.0.9")


def port(**fields):
    return Port("p", "n", "fa:16:3e:00:00:01", FIXED, **fields)


@pytest.mark.parametrize(
    ("version", "found"), [(4, {"v4": ["10.0.0.9"]}), (6, {"v6": ["2001:db8::9"]})]
)
def test_only_addresses_on_served_subnets_are_given(version, found):
    assert hosts.addresses(Network("n"), port(), {"v4": V4, "v6": V6}, version) == found


def test_a_guest_keeps_its_address_or_gets_the_last_as_text():
    addresses = ["10.0.0.9", "10.0.0.10"]
    assert hosts.one_of(addresses) == "10.0.0.9"
    assert hosts.one_of(addresses, {"10.0.0.10", "10.0.0.99"}) == "10.0.0.10"


@pytest.mark.parametrize(
    ("dns_name", "subnet", "name"),
    [
        ("", V4, "host-10-0-0-9"),
        ("", V6, "host-2001-db8--9.a.org"),
        ("Web.b.org.", V4, "web"),
        ("Web", V6, "web.a.org"),
    ],
)
def test_a_host_name_is_the_dns_name_or_the_address(dns_name, subnet, name):
    guest = port(dns_name=dns_name)
    assert hosts.host_name(guest, subnet, guest.addresses_on(subnet.id), "a.org") == name


@pytest.mark.parametrize(
    ("device_id", "project_id", "named"),
    [("vm", "t", []), ("", "t", []), ("v\nm", "t", ["device_id"]), ("vm", "\n", ["project_id"])],
)
def test_an_instance_without_an_identity_has_a_reason(device_id, project_id, named):
    guest = port(device_id=device_id, project_id=project_id)
    snapshot = Snapshot(Network("n"), {"v4": V4}, {"p": guest})
    reasons = identities.why_unidentified(snapshot, guest)
    assert [why.split()[3] for why in reasons] == named
    table = snapshot.index.identities["v4"]
    assert bool(table) == bool(device_id and not named)
    assert not identities.without_ports(table, [guest])
