"""The tables of neutron-server that several of our readers use."""

import sqlalchemy as sa


def table(name: str, columns: str) -> sa.TableClause:
    """Declare only the columns that we use, so that Neutron's schema changes rarely affect us."""
    return sa.table(name, *map(sa.column, columns.split()))


networks = table("networks", "id project_id admin_state_up mtu")
external_networks = table("externalnetworks", "network_id")
rbac_entries = table("networkrbacs", "object_id action target_project")
segments = table(
    "networksegments", "id network_id network_type physical_network segmentation_id is_dynamic"
)
subnets = table("subnets", "id network_id project_id cidr gateway_ip subnetpool_id")
allocation_pools = table("ipallocationpools", "subnet_id first_ip last_ip")
allocations = table("ipallocations", "port_id subnet_id network_id ip_address")
subnet_pools = table("subnetpools", "id project_id address_scope_id")
prefixes = table("subnetpoolprefixes", "subnetpool_id cidr")
standard_attributes = table("standardattributes", "id description revision_number")
ports = table(
    "ports",
    "id name network_id project_id mac_address device_id device_owner status standard_attr_id",
)
port_dns = table("portdnses", "port_id dns_name dns_domain current_dns_domain")
bindings = table("ml2_port_bindings", "port_id host vnic_type status")
