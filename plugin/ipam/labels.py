"""The labels that an API request gives a new subnet or address."""

import logging
from collections.abc import Mapping
from typing import Any

from neutron_lib import constants
from oslo_config import cfg

from ...db.database import Database
from ...db.neutron.labels import NeutronLabels
from ...ipam_drivers.contract import IPAMSubnet
from ...ipam_drivers.errors import IPAMError
from ...ipam_drivers.labels import AddressLabels, SubnetLabels
from ...model.messages.fields import canonical_id
from ...model.resources import Network, Port

LOG = logging.getLogger(__name__)


class Labels:
    def __init__(self, database: Database) -> None:
        self._tables = NeutronLabels(database)

    def set_on_new_subnet(self, subnet: IPAMSubnet, body: Mapping[str, Any]) -> None:
        network = self._tables.network(Network(subnet.details.network_id))
        by_segment, segment_id = self._tables.vlans(network.id), _text(body, "segment_id")
        vlans = tuple(vlan for key, vlan in by_segment.items() if segment_id in ("", key))
        try:
            subnet.set_subnet_labels(SubnetLabels(_text(body, "name"), network.name, vlans))
        except IPAMError as error:
            LOG.warning("Subnet %s is not labelled yet: %s", subnet.details.subnet_id, error)

    def of_port(self, port: Any) -> AddressLabels:
        """Neutron passes an API body, or else a database row or versioned object with a `dns`."""
        dns = port if isinstance(port, Mapping) else getattr(port, "dns", None) or {}
        domain = cfg.CONF.dns_domain or constants.DNS_DOMAIN_DEFAULT
        # With the default domain, Neutron accepts a DNS name and then drops it.
        has_dns = domain.rstrip(".") != constants.DNS_DOMAIN_DEFAULT.rstrip(".")
        described = Port(
            id=canonical_id(_text(port, "id")),
            network_id=canonical_id(_text(port, "network_id")),
            mac_address=str(port.get("mac_address") or "").lower(),
            name=_text(port, "name"),
            dns_name=_text(dns, "dns_name") if has_dns else "",
            dns_domain=_text(dns, "dns_domain"),
            assigned_domain=domain,
        )
        network = Network(described.network_id)
        return AddressLabels.of(
            described, self._tables.network(network) if described.dns_name else network
        )


def _text(body: Any, key: str) -> str:
    """Neutron has a sentinel for what a request leaves out."""
    value = body.get(key)
    return value if isinstance(value, str) else ""
