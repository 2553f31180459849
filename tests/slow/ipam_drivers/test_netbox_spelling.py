"""What an earlier release wrote to a real NetBox under an id in upper case."""

import contextlib

from neutron_lsn.db import schema
from neutron_lsn.db.database import EngineDatabase
from neutron_lsn.ipam_drivers.address_requests import AnyAddressRequest, Owner
from neutron_lsn.ipam_drivers.conformance.helpers import add_subnet, new_id
from neutron_lsn.ipam_drivers.sync import spelling
from neutron_lsn.ipam_drivers.sync.recording import held_owners
from tools.lab.netbox.drivers import open_driver


def test_a_subnet_is_respelt_in_both_stores_and_keeps_its_addresses(netbox, tmp_path):
    network_id, port_id = new_id(), new_id()
    with contextlib.closing(EngineDatabase("sqlite://")) as database:
        schema.upgrade(database)
        account = {"url": netbox.url, "token": netbox.least_token}
        driver = open_driver(tmp_path, database, only_networks="external", **account)
        driver.prepare()
        public = {"network_id": network_id.upper(), "external": True, "gateway_ip": "192.0.2.1"}
        in_netbox = add_subnet(driver, "192.0.2.0/24", **public)
        in_sql = add_subnet(driver, "10.0.0.0/24", network_id=network_id.upper())
        address = in_netbox.allocate(AnyAddressRequest(owner=Owner(port_id.upper())))

        for details in spelling.misspelt(subnet.details for subnet in driver.list_subnets()):
            spelling.respell(driver, details.subnet_id)

        # A new process has no listing to fall back on.
        driver = open_driver(tmp_path, database, only_networks="external", **account)
        found = {s.details.subnet_id: s.details.network_id for s in driver.list_subnets(network_id)}
        assert found == {s.details.subnet_id: network_id for s in (in_netbox, in_sql)}
        subnet_id = in_netbox.details.subnet_id
        assert held_owners(driver.get_subnet(subnet_id)) == {address: Owner(port_id)}

    ipam = netbox.api.ipam
    records = [
        record
        for kind in (ipam.prefixes, ipam.ip_addresses)
        for record in kind.filter(cf_neutron_subnet=subnet_id)
    ]
    # The prefix, the gateway and the port's address.
    assert [record.custom_fields["neutron_network"] for record in records] == [network_id] * 3
