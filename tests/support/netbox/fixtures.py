"""What the tests of the driver `netbox` share. Import the fixtures by name."""

import contextlib
import json
import types

import pytest

from neutron_lsn.ipam_drivers.address_requests import AnyAddressRequest
from neutron_lsn.ipam_drivers.conformance.helpers import add_subnet, new_id
from neutron_lsn.ipam_drivers.subnet_requests import AnySubnetRequest
from neutron_lsn.ipam_drivers.sync.cloud_sync import CloudSync
from neutron_lsn.ipam_drivers.sync.subnet_sync import Sync
from neutron_lsn.model.resources import FixedIp, Network, Port, Subnet
from neutron_lsn.model.snapshot import Snapshot
from tests.support.database import database_in_memory
from tests.support.netbox.proxy import Proxy
from tools.lab.netbox.accounts import WITHOUT_DB_SYNC, add_account, documented_permissions
from tools.lab.netbox.drivers import open_driver

ANY = AnyAddressRequest()


@pytest.fixture(scope="module")
def token(netbox, tmp_path_factory):
    """It has lost the rights that only db-sync needs."""
    account = {"url": netbox.url, "token": netbox.least_token}
    for cloud in ("default", "other"):
        directory = tmp_path_factory.mktemp(cloud)
        open_driver(directory, None, deployment_id=cloud, **account).prepare()
    return add_account(netbox.api, documented_permissions() | WITHOUT_DB_SYNC)


@pytest.fixture
def proxy(netbox):
    with Proxy(netbox.port) as proxy:
        yield proxy


@pytest.fixture
def make_driver(proxy, token, tmp_path):
    """Each has a database of its own, unless it is given one."""

    def make(database=None, **options):
        if database is None:
            database = stack.enter_context(contextlib.closing(database_in_memory()))
        return open_driver(tmp_path, database, **({"url": proxy.url, "token": token} | options))

    with contextlib.ExitStack() as stack:
        yield make


@pytest.fixture
def driver(make_driver):
    return make_driver()


class Company:
    """A VRF of the operator's, and what people do and see in it."""

    def __init__(self, api):
        self.ipam = api.ipam
        self.vrf = api.ipam.vrfs.create(name=f"company & {new_id()}", enforce_unique=True)

    def add(self, kind, **fields):
        return getattr(self.ipam, kind).create(vrf=self.vrf.id, **fields)

    def all(self, kind):
        return list(getattr(self.ipam, kind).filter(vrf_id=self.vrf.id))

    def address(self, address):
        return self.ipam.ip_addresses.get(vrf_id=self.vrf.id, address=address)

    def contents(self):
        return [
            str(r) for kind in ("prefixes", "ip_ranges", "ip_addresses") for r in self.all(kind)
        ]


@pytest.fixture
def company(netbox):
    return Company(netbox.api)


@pytest.fixture
def shared(make_driver, company):
    """A driver whose external networks go among the company's records."""
    return make_driver(default_vrf=company.vrf.name)


def add_external(driver, first=None, last=None, cidr="192.0.2.0/24", **fields):
    pools = [(f"192.0.2.{first}", f"192.0.2.{last}")] if first else None
    return add_subnet(driver, cidr, external=True, allocation_pools=pools, **fields)


def carve(driver, length=24):
    request = AnySubnetRequest(
        subnet_id=new_id(), network_id=new_id(), prefix_length=length, external=True
    )
    return driver.allocate_subnet(request).details


class FrozenCloud:
    """A cloud of one subnet, with a port on each address."""

    def __init__(self, details, addresses, **facts):
        network_id, subnet_id = details.network_id, details.subnet_id
        subnet = Subnet(
            id=subnet_id,
            network_id=network_id,
            cidr=details.cidr,
            gateway_ip=details.gateway_ip,
            allocation_pools=tuple(details.pools),
        )
        ports = {
            a: Port(id=a, network_id=network_id, mac_address="", fixed_ips=(FixedIp(subnet_id, a),))
            for a in addresses
        }
        network = Network(network_id, **facts or {"external": True, "is_external_for_all": True})
        self.snapshot = Snapshot(network, {subnet_id: subnet}, ports)

    def read_network(self, network_id):
        return self.snapshot if network_id == self.snapshot.network.id else None


def mend(driver, details, addresses=(), network_id=None):
    return Sync(driver, FrozenCloud(details, addresses), 0).repair(network_id or details.network_id)


def sync_cloud(driver, *networks, **options):
    """As `ipam-sync --grace 0`, on a Neutron that has these FrozenClouds."""
    snapshots = {each.snapshot.network.id: each.snapshot for each in networks}
    cloud = types.SimpleNamespace(read_network=snapshots.get)
    options = {"dry_run": False, "confirm_deletions": False} | options
    sync = CloudSync(driver, 0, complain=print, progress=iter, **options)
    return sync.run(lambda: (cloud, set(snapshots)))


def brief(differences):
    return [(difference.kind, difference.ip_address) for difference in differences]


def rows(result, status=0):
    assert result.returncode == status, result.stdout + result.stderr
    return json.loads(result.stdout)


def as_typed(record):
    """All of a record that a person sees."""
    return {name: value for name, value in dict(record).items() if name != "last_updated"}
