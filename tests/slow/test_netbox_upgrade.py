"""A real NetBox that the last release has prepared and filled, with that release's account."""

import pytest

from tests.support import last_release
from tests.support.netbox_accounts import RELEASED_PERMISSIONS, WITHOUT_DB_SYNC, add_account
from tests.support.netbox_drivers import netbox_config
from tests.support.netbox_fixtures import add_tenant
from tests.support.netbox_server import netbox_server
from tests.support.neutron_server import PROJECT, neutron_server
from tests.support.processes import manage
from tests.support.rest import Rest


@pytest.fixture
def netbox(tmp_path_factory):
    with netbox_server(tmp_path_factory.mktemp("netbox")) as server:
        yield server


@pytest.fixture
def neutron(tmp_path_factory):
    with neutron_server(tmp_path_factory.mktemp("neutron")) as server:
        yield server


def test_it_goes_on_allocating_and_is_filled_in_and_the_release_can_return(
    netbox, neutron, tmp_path
):
    released, addresses = last_release.install(tmp_path), netbox.api.ipam.ip_addresses

    def use_account(token):
        neutron.configure(netbox_config(url=netbox.url, token=token))

    def run(*arguments, status=0, **environment):
        result = manage("--config-file", neutron.config_file, *arguments, **environment)
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr

    def descriptions(*ports):
        return [addresses.get(cf_neutron_port=port["id"]).description for port in ports]

    first_token = add_account(netbox.api, RELEASED_PERMISSIONS)
    use_account(first_token)
    run("db-sync", **released)
    neutron.environment = released
    neutron.start(rpc=False)
    rest = Rest(neutron.url)
    network = rest.create("network", name="public", **{"router:external": True})
    subnet = rest.create("subnet", network_id=network["id"], cidr="192.0.2.0/24", ip_version=4)
    old, edited = (rest.add_port(subnet, name=name) for name in ("old", "edited"))
    addresses.get(cf_neutron_port=edited["id"]).update({"description": "Ask first"})
    neutron.stop()

    use_account(add_account(netbox.api, RELEASED_PERMISSIONS | WITHOUT_DB_SYNC))
    assert "for labels and reservations are not ready" in run("db-sync")
    neutron.environment = {}
    neutron.start()
    rest = Rest(neutron.url)
    new = rest.add_port(subnet, name="new")
    rest.delete("subnet", rest.add_subnet("10.0.0.0/24"))
    rest.try_update("port", edited["id"], device_owner="compute:nova")
    run("ipam-sync")
    assert descriptions(old, edited, new) == ["Port", "Ask first", "Port"]
    report = run("check")
    for remedy in ("run neutron-nsx-manage db-sync", "'Must be unique'", "view tenancy/tenants"):
        assert remedy in report

    use_account(netbox.least_token)
    assert "need no longer be unique" in run("db-sync")
    assert "but" not in run("check").partition("NetBox at")[2]
    tenant = add_tenant(netbox.api, PROJECT)
    addresses.get(cf_neutron_port=new["id"]).delete()
    typed = addresses.create(address=f"{new['fixed_ips'][0]['ip_address']}/24")
    run("ipam-sync", "--adopt")
    assert descriptions(old, edited) == [f"Port: old ({old['mac_address']})", "Ask first"]
    assert [record.tenant.id for record in addresses.all()] == [tenant.id] * 4
    [prefix] = netbox.api.ipam.prefixes.all()
    assert prefix.description.endswith("of network public")
    neutron.stop()

    neutron.environment = released
    neutron.start(rpc=False)
    rest = Rest(neutron.url)
    for port in (rest.add_port(subnet), old, edited, new):
        rest.delete("port", port)
    rest.delete("subnet", subnet)
    assert [record.id for record in addresses.all()] == [typed.id]
