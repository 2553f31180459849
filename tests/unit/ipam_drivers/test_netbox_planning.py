"""The parts of the driver `netbox` that need no NetBox: options, mapping and ranges."""

import re

import pytest

from neutron_lsn.agent.startup import naming_the_option
from neutron_lsn.conf.loading import ConfigError
from neutron_lsn.ipam_drivers import errors
from neutron_lsn.ipam_drivers.address_requests import AnyAddressRequest
from neutron_lsn.ipam_drivers.conformance import DriverConformance
from neutron_lsn.ipam_drivers.conformance.helpers import add_subnet, held, subnet_request
from neutron_lsn.ipam_drivers.contract import DriverContext
from neutron_lsn.ipam_drivers.netbox.mapping import ExistingVrf, Mapping, OwnVrf
from neutron_lsn.ipam_drivers.netbox.prefix.ranges import LARGEST, Range, plan
from neutron_lsn.ipam_drivers.netbox.settings import Settings
from neutron_lsn.ipam_drivers.netbox.texts import dns_name_under
from neutron_lsn.ipam_drivers.sql.driver import NeutronIPAM
from tools.lab.netbox.drivers import open_driver
from tools.lab.processes import free_port

ID = "5c1d3f0e-8a52-4a57-9b0e-2f6f1c7d9e44"
ACCOUNT = {"url": "https://netbox.example.com", "token": "nbt_key.hunter2"}


@pytest.fixture
def cut_off(tmp_path, database):
    """Only external networks go to its NetBox, which is down."""
    options = ACCOUNT | {"url": f"http://127.0.0.1:{free_port()}", "only_networks": "external"}
    return open_driver(tmp_path, database, **options)


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("url", ""),
        ("url", "netbox.example.com"),
        ("url", "https://admin:hunter2@netbox.example.com"),
        ("url", "https://netbox.example.com:https"),
        ("token", ""),
        ("token", "nbt_key hunter2"),
        ("ca_file", "/no/such/file"),
        ("deployment_id", "Paris-1"),
        ("only_networks", "public"),
        ("vrfs", f"{ID}:"),
        ("tenants", f"{ID}:"),
        ("tenants", "acme"),
        ("dns_domains", "a.example.org b.example.org"),
        ("dns_domains", "*.example.org"),
        ("dns_domains", "."),
        ("vlan_groups", "physnet1=hall"),
        ("custom_fields", "neutron_port:mine"),
    ],
)
def test_a_wrong_option_is_named_without_the_secret(tmp_path, option, value):
    with pytest.raises(ConfigError, match=re.escape(f"[netbox] {option}: ")) as error:  # noqa: SIM117
        with naming_the_option():
            open_driver(tmp_path, None, **(ACCOUNT | {option: value}))
    assert "hunter2" not in str(error.value)


def test_options_are_read_as_people_paste_them(tmp_path):
    driver = open_driver(
        tmp_path,
        None,
        url="HTTPS://netbox.example.com/netbox/api/",
        token="Bearer nbt_key.hunter2",
        only_networks=f"External, {ID.upper()},",
    )
    settings = Settings.read(driver.context.conf)
    connection = settings.connection
    assert (connection.url, connection.token) == (
        "https://netbox.example.com/netbox",
        "nbt_key.hunter2",
    )
    assert settings.mapping == Mapping(frozenset([ID]), only_external=True)
    assert "hunter2" not in repr(settings)


@pytest.mark.parametrize(
    ("fields", "is_sent", "vrf"),
    [
        ({}, False, OwnVrf("network", "net")),
        ({"subnetpool_id": "prefix_delegation"}, False, OwnVrf("network", "net")),
        ({"subnetpool_id": "pool"}, False, OwnVrf("subnet pool", "pool")),
        ({"external": True}, True, ExistingVrf("company")),
        ({"external": True, "address_scope_id": "scope"}, True, OwnVrf("address scope", "scope")),
        ({"subnetpool_id": "named", "address_scope_id": "scope"}, True, ExistingVrf("company")),
        ({"subnetpool_id": "named", "address_scope_id": "mapped"}, True, ExistingVrf("lab")),
        ({"external": True, "cidr": "::/64"}, False, ExistingVrf("company")),
    ],
)
def test_where_a_subnet_goes(fields, is_sent, vrf):
    mapping = Mapping(frozenset(["named"]), True, "company", {"mapped": "lab"})
    request = subnet_request(network_id="net", **fields)
    assert (mapping.sends(request), mapping.vrf_of(request)) == (is_sent, vrf)


@pytest.mark.parametrize(
    ("pool", "present", "created", "used", "deleted"),
    [
        ((1, 2**64), [], [(1, LARGEST)], [], []),
        ((1, 9), [Range(7, (1, 9))], [], [7], []),
        ((1, 9), [Range(7, (1, 9), is_open=False)], [], [], []),
        ((1, 9), [Range(7, (0, 2)), Range(8, (5, 5))], [(3, 4), (6, 9)], [], []),
        ((1, 9), [Range(7, (1, 5), is_ours=True)], [(1, 9)], [], [7]),
        ((1, 9), [Range(8, (1, 9), is_ours=True), Range(7, (1, 9), is_ours=True)], [], [7], [8]),
    ],
)
def test_the_ranges_of_a_pool(pool, present, created, used, deleted):
    todo = plan([pool], present)
    assert (todo.create, [r.id for r in todo.use], [r.id for r in todo.delete]) == (
        created,
        used,
        deleted,
    )


@pytest.mark.parametrize(
    ("name", "recorded"),
    [
        ("Web.Example.ORG.", "web.example.org"),
        ("a.b.example.org", "a.b.example.org"),
        ("example.org", None),
        ("web.notexample.org", None),
        ("web.example.org.evil.test", None),
        ("*.example.org", None),
        ("a..example.org", None),
        ("-a.example.org", None),
        ("a\n.example.org", None),
        ("é.example.org", None),
        (f"{'a' * 64}.example.org", None),
        (f"{'a.' * 122}example.org", None),
    ],
)
def test_only_a_valid_name_below_a_listed_domain_is_recorded(name, recorded):
    assert dns_name_under(("example.org",), name) == recorded
    assert dns_name_under((), name) is None


def test_an_outage_is_named_and_stores_no_choice(cut_off):
    request = subnet_request(external=True)
    with pytest.raises(errors.IPAMUnreachable, match=r"NetBox cannot be reached: .*refused"):
        cut_off.allocate_subnet(request)
    assert cut_off.list_subnets(request.network_id) == []


def test_a_subnet_of_lsn_sql_is_kept_with_its_addresses(cut_off, database):
    earlier = add_subnet(NeutronIPAM(DriverContext(None, database)), server_allocates=True)
    address = earlier.allocate(AnyAddressRequest())
    assert held(cut_off.allocate_subnet(earlier.details)) == [address]


class TestWhatStaysWithSqlDuringAnOutage:
    @pytest.fixture
    def driver(self, cut_off):
        return cut_off

    test_unknown = DriverConformance.test_an_unknown_subnet_is_not_found
    test_once = DriverConformance.test_an_id_is_allocated_once
    test_update = DriverConformance.test_new_pools_take_effect_and_held_addresses_stay
    test_removal = DriverConformance.test_removal_takes_the_addresses_along
    test_carving = DriverConformance.test_a_subnet_pool_is_carved_up_and_given_back
    test_delegation = DriverConformance.test_the_placeholder_of_prefix_delegation_never_clashes
