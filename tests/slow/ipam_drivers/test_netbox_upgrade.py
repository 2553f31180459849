"""A real NetBox that a release has prepared and filled, with that release's account."""

import pytest

from tests.support import last_release
from tests.support.netbox.fixtures import rows
from tools.lab.commands import manage
from tools.lab.netbox.accounts import RELEASED_PERMISSIONS, WITHOUT_DB_SYNC, add_account, add_tenant
from tools.lab.netbox.drivers import netbox_config
from tools.lab.netbox.server import netbox_server
from tools.lab.neutron.rest import Rest, address_of
from tools.lab.neutron.server import PROJECT, neutron_server

KINDS = ("ip_addresses", "ip_ranges", "prefixes", "vrfs")


@pytest.fixture
def netbox(tmp_path_factory):
    with netbox_server(tmp_path_factory.mktemp("netbox")) as server:
        yield server


@pytest.fixture
def neutron(tmp_path_factory):
    with neutron_server(tmp_path_factory.mktemp("neutron")) as server:
        yield server


def fill(rest):
    """Returns subnets of each kind, by name."""

    def add(cidr, **network):
        return rest.add_subnet_to(rest.create("network", **network)["id"], cidr)

    pool = rest.create("subnetpool", name="p", prefixes=["10.8.0.0/16"], default_prefixlen=24)
    subnets = {
        "public": add("192.0.2.0/24", name="public", **{"router:external": True}),
        "private": add("2001:db8::/64"),
        "pooled": rest.add_subnet("10.8.0.0/24", subnetpool_id=pool["id"]),
        "flat": add(
            "203.0.113.0/24", **{"provider:network_type": "flat", "provider:physical_network": "a"}
        ),
    }
    network_id = rest.create("network")["id"]
    entry = {"object_type": "network", "object_id": network_id, "target_tenant": PROJECT}
    rest.create("rbac-policy", action="access_as_external", **entry)
    return subnets | {"misplaced": rest.add_subnet_to(network_id, "198.51.100.0/24")}


@pytest.mark.parametrize("release", last_release.RELEASES)
def test_its_records_open_whole_and_are_stamped(netbox, neutron, tmp_path, release):
    released, ipam = last_release.install(tmp_path, release), netbox.api.ipam

    def use_account(token):
        neutron.configure(netbox_config(url=netbox.url, token=token))

    def run(*arguments, **environment):
        return manage("--config-file", neutron.config_file, *arguments, **environment)

    def succeed(*arguments, **environment):
        result = run(*arguments, **environment)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout + result.stderr

    def record_of(port):
        return ipam.ip_addresses.get(cf_neutron_port=port["id"])

    def ours():
        return [r for kind in KINDS for r in getattr(ipam, kind).filter(tag="neutron-lsn-default")]

    use_account(add_account(netbox.api, RELEASED_PERMISSIONS))
    succeed("db-sync", **released)
    neutron.environment = released
    neutron.start(rpc=False)
    rest = Rest(neutron.url)
    subnets = fill(rest)
    ports = {name: rest.add_port(subnet, name=name) for name, subnet in subnets.items()}
    edited = rest.add_port(subnets["public"])
    record_of(edited).update({"description": "Ask first"})
    server = ipam.ip_addresses.create(address=f"{address_of(ports['flat'])}/24")
    neutron.stop()
    listed = rows(run("ipam-list", "-f", "json", **released))
    written = {record.url for record in ours()}

    # The account has lost the right to add custom fields. Records are read, but none is made.
    use_account(add_account(netbox.api, RELEASED_PERMISSIONS | WITHOUT_DB_SYNC))
    refused = run("db-sync")
    assert (refused.returncode, "extras/custom-fields" in refused.stderr) == (1, True)
    assert (rows(run("ipam-list", "-f", "json")), len(listed)) == (listed, 6)
    neutron.environment = {}
    neutron.start()
    rest = Rest(neutron.url)
    status, _ = rest.send("POST", "ports", {"port": {"network_id": edited["network_id"]}})
    assert (status, {record.url for record in ours()}) == (503, written)
    demanded = run("check")
    assert (demanded.returncode, "run neutron-nsx-manage db-sync" in demanded.stdout) == (1, True)

    use_account(netbox.least_token)
    succeed("db-sync")
    assert not netbox.api.extras.custom_fields.get(name="neutron_request").unique
    ports["new"] = rest.add_port(subnets["public"])
    rest.delete("subnet", rest.add_subnet("10.0.0.0/24"))
    report = succeed("check")
    assert f"subnet {subnets['flat']['id']} (203.0.113.0/24) of a provider network" in report
    assert f"addresses that ports hold ({address_of(ports['flat'])})" in report

    tenant = add_tenant(netbox.api, PROJECT)
    ports["newer"] = rest.add_port(subnets["public"])
    stamp = record_of(ports["newer"]).custom_fields["neutron_cloud"]
    [row] = rows(run("ipam-sync", "-f", "json"), status=1)
    assert (row["problem"], row["subnet_id"]) == ("misplaced", subnets["misplaced"]["id"])
    assert {record.url for record in ours()} >= written
    assert {record.custom_fields["neutron_cloud"] for record in ours()} == {stamp} != {None}
    assert record_of(edited).description == "Ask first"
    public = record_of(ports["public"])
    assert public.description == f"Port: public ({ports['public']['mac_address']})"
    assert public.tenant.id == tenant.id

    succeed("ipam-sync", "--move-misplaced")
    assert record_of(ports["misplaced"]).vrf is not None
    for port in (*ports.values(), edited):
        rest.delete("port", port)
    for subnet in subnets.values():
        rest.delete("subnet", subnet)
    assert list(map(str, ours())) == ["192.0.2.0/24"]
    assert [record.id for record in ipam.ip_addresses.all()] == [server.id]
    # neutron-server still has the older account, which may not use the journal.
    assert "Ask first" in ours()[0].comments
