"""What people wrote on the driver's records in a real NetBox outlives Neutron's resources."""

import dataclasses

import pytest

from neutron_lsn.ipam_drivers import errors
from neutron_lsn.ipam_drivers.address_requests import Owner, SpecificAddressRequest
from neutron_lsn.ipam_drivers.conformance.helpers import held, new_id, subnet_request, with_pool
from neutron_lsn.ipam_drivers.labels import AddressLabels, SubnetLabels
from tests.support.netbox.fixtures import (
    ANY,
    add_external,
    carve,
    company,
    make_driver,
    proxy,
    shared,
    token,
)
from tools.lab.netbox.accounts import RELEASED_PERMISSIONS, add_account, add_tenant

__all__ = ["company", "make_driver", "proxy", "shared", "token"]

ADDRESS = "192.0.2.1"


def for_port(port_id, project):
    labels = AddressLabels(port_id, "web", "fa:16:3e:00:00:0a", "web.example.org")
    return SpecificAddressRequest(ADDRESS, owner=Owner(port_id, project), labels=labels)


def journal(netbox, prefix):
    place = {"assigned_object_type": "ipam.prefix", "assigned_object_id": prefix.id}
    return [entry.comments for entry in netbox.api.extras.journal_entries.filter(**place)]


def make_primary(api, record):
    machine = api.virtualization.virtual_machines.create(
        name=new_id(), site=api.dcim.sites.create(name=new_id(), slug=new_id()).id
    )
    interface = api.virtualization.interfaces.create(virtual_machine=machine.id, name="eth0")
    record.update(
        {"assigned_object_type": "virtualization.vminterface", "assigned_object_id": interface.id}
    )
    machine.update({"primary_ip4": record.id})
    return lambda: api.virtualization.virtual_machines.get(machine.id).primary_ip4


def test_a_deleted_ports_notes_go_to_the_journal_and_its_address_is_free(netbox, shared, company):
    api, subnet = netbox.api, add_external(shared)
    record = company.address(subnet.allocate(for_port("port-1", "")))
    tag, tenant = api.extras.tags.create(name=new_id(), slug=new_id()), add_tenant(api)
    typed = {"comments": "Ticket 7\nAsk Kim", "description": "Payroll", "dns_name": "a.example.com"}
    links = {"tenant": tenant.id, "tags": [record.tags[0].id, tag.id], "status": "deprecated"}
    api.extras.journal_entries.create(
        assigned_object_type="ipam.ipaddress", assigned_object_id=record.id, comments="Audited"
    )
    contact = api.tenancy.contacts.create(name=f"Night shift {new_id()}")
    role = api.tenancy.contact_roles.create(name=new_id(), slug=new_id())
    api.tenancy.contact_assignments.create(
        object_type="ipam.ipaddress", object_id=record.id, contact=contact.id, role=role.id
    )
    company.add("ip_addresses", address="198.51.100.7/24", nat_inside=record.id)
    with netbox.custom_field("cost_centre", ["ipam.ipaddress"]):
        record.update(typed | links | {"custom_fields": {"cost_centre": "4711"}})
        subnet.deallocate(ADDRESS)

    [entry] = journal(netbox, company.all("prefixes")[0])
    written = ["Ticket 7", "Ask Kim", "Payroll", "a.example.com", "Deprecated", "Audited", "4711"]
    for text in (*written, tag.name, tenant.name, contact.name, "198.51.100.7", ADDRESS, "port-1"):
        assert text in entry
    assert subnet.allocate(ANY) == ADDRESS
    shared.remove_subnet(subnet.details.subnet_id)
    assert [journal(netbox, prefix) for prefix in company.all("prefixes")] == [[entry]]


def test_nothing_is_kept_for_what_the_driver_or_a_default_wrote(netbox, make_driver, company):
    project, kinds = new_id(), ["ipam.ipaddress", "ipam.prefix", "ipam.iprange"]
    add_tenant(netbox.api, project)
    options = {"dns_domains": "example.org", "custom_fields": "floor:3"}
    with (
        netbox.custom_field("audited", kinds, type="boolean", default=False),
        netbox.custom_field("floor", kinds, type="integer"),
    ):
        driver = make_driver(default_vrf=company.vrf.name, timeout=13, **options)
        subnet = add_external(driver, project_id=project, gateway_ip="192.0.2.254")
        subnet.set_subnet_labels(SubnetLabels("v4", "web"))
        subnet.allocate(for_port("port", project))
        assert company.address(ADDRESS).custom_fields["floor"] == 3
        driver.remove_subnet(subnet.details.subnet_id)
    assert company.contents() == []


@pytest.mark.parametrize("server_allocates", [False, True])
def test_a_machine_keeps_its_primary_ip(netbox, shared, company, server_allocates):
    subnet = add_external(shared, server_allocates=server_allocates)
    record = company.address(subnet.allocate(for_port("first", "red")))
    record.update({"comments": "Ticket 7"})
    primary_ip = make_primary(netbox.api, record)
    subnet.deallocate(ADDRESS)
    assert (held(subnet), subnet.list_unused_adopted()) == ([], [ADDRESS])
    assert subnet.allocate(ANY) == "192.0.2.2"
    if server_allocates:
        with pytest.raises(errors.AddressTaken):
            subnet.allocate(for_port("stranger", "blue"))
    # Where NetBox follows, a refusal would leave a guest waiting for an address that it has.
    assert subnet.allocate(for_port("next", "red" if server_allocates else "blue")) == ADDRESS
    assert subnet.find_address(ADDRESS).owner.port_id == "next"

    shared.remove_subnet(subnet.details.subnet_id)
    [kept] = company.all("ip_addresses")
    assert (primary_ip().id, kept.comments, kept.tags) == (record.id, "Ticket 7", [])
    assert not any(kept.custom_fields.values())


def test_a_noted_prefix_outlives_its_subnet_and_serves_the_next(netbox, shared, company):
    pooled = with_pool(shared, "10.1.0.0/23")
    details = carve(pooled)
    for record in (*company.all("prefixes"), *company.all("ip_ranges")):
        record.update({"comments": f"About {record}"})
    shared.update_subnet(dataclasses.replace(details, allocation_pools=[]))
    shared.remove_subnet(details.subnet_id)
    container, prefix = company.all("prefixes")
    assert (container.comments, prefix.comments) == ("About 10.1.0.0/23", "About 10.1.0.0/24")
    assert (prefix.status.value, company.all("ip_ranges")) == ("deprecated", [])
    assert "About 10.1.0.2-254/24" in journal(netbox, prefix)[0]
    assert shared.list_subnets() == []

    assert add_external(pooled, cidr=details.cidr).allocate(ANY) == "10.1.0.1"
    assert company.ipam.prefixes.get(prefix.id).status.value == "active"


def test_a_noted_vrf_stays_and_so_does_a_noted_address_whose_prefix_is_gone(netbox, shared):
    ipam, subnets = netbox.api.ipam, [shared.allocate_subnet(subnet_request()) for _ in range(2)]
    first, second = (subnet.details for subnet in subnets)
    vrf = ipam.vrfs.get(name__ic=first.network_id)
    vrf.update({"description": "Payroll"})
    shared.remove_subnet(first.subnet_id)
    assert ipam.vrfs.get(vrf.id).description == "Payroll"

    subnets[1].allocate(ANY)
    record = ipam.ip_addresses.get(cf_neutron_subnet=second.subnet_id)
    record.update({"comments": "Ticket 7"})
    ipam.prefixes.get(cf_neutron_subnet=second.subnet_id).delete()
    shared.remove_strays(second.subnet_id)
    assert (ipam.ip_addresses.get(record.id).comments, shared.list_strays()) == ("Ticket 7", {})


def test_an_account_without_the_journal_uses_the_prefixs_comments(netbox, make_driver, company):
    older = add_account(netbox.api, RELEASED_PERMISSIONS)
    driver = make_driver(default_vrf=company.vrf.name, token=older)
    subnet = add_external(driver)
    company.address(subnet.allocate(ANY)).update({"comments": "Ticket 7"})
    driver.remove_subnet(subnet.details.subnet_id)
    assert company.contents() == ["192.0.2.0/24"]
    assert "Ticket 7" in company.all("prefixes")[0].comments
    assert "view extras/journal-entries, add extras/journal-entries" in driver.check()
