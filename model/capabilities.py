"""What a back end can serve. The heartbeat carries it, so the plugin needs to know no back end."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

#: A network type, and a physical network if the type has one.
Segment = tuple[str | None, str | None]


@dataclass(frozen=True, slots=True)
class Capabilities:
    """The defaults are NSX's."""

    #: More than one subnet of a network.
    several_subnets: bool = False
    dhcpv6: bool = False
    #: A port's `extra_dhcp_opts`.
    port_options: bool = False
    #: A port's `dns_name`, as its guest's host name.
    host_names: bool = False
    external_networks: bool = False
    routed_networks: bool = False
    metadata: bool = True
    #: Whether an LSN takes its MAC from a Neutron DHCP port.
    needs_dhcp_port: bool = True
    #: Names the servers, if several agents cannot share them. Of the agents that report the same
    #: name, the plugin makes one the writer. The others are passive, and get no networks.
    writer_group: str = ""
    #: Whether `dhcpv6` depends on the agent's options. A subnet that needs it is then accepted
    #: while it is off, and reported, since the operator can turn it on.
    dhcpv6_is_optional: bool = False
    #: If any are named, it serves only flat and VLAN networks on these, and only those that an
    #: administrator has put there or has migrated.
    physical_networks: tuple[str, ...] = ()
    #: Whether subnets of different networks may share addresses, within one `writer_group`.
    overlapping_subnets: bool = True
    #: If any are named, it serves only subnets inside these.
    allowed_prefixes: tuple[str, ...] = ()
    #: If any are named, it serves `metadata` only on these, and only to subnets that have DHCP.
    #: Its proxies then stand behind the gateway, which need not be a Neutron router.
    metadata_physical_networks: tuple[str, ...] = ()
    #: Whether it can serve in a cloud that runs OVN, and there answers only the ports for which
    #: `model.serving.is_left_to_us` holds.
    beside_ovn: bool = False
    #: Digests of the names of its DHCP servers and of its proxies, which a `writer_group` shares.
    servers: tuple[str, ...] = ()
    proxies: tuple[str, ...] = ()

    @property
    def needs_plugin(self) -> bool:
        """A stock server shows a network's owner only by its DHCP port, and chooses no writer."""
        return bool(self.writer_group) or self.beside_ovn or not self.needs_dhcp_port

    @property
    def has_metadata_on_every_link(self) -> bool:
        """As with NSX. Otherwise `model.metadata` says which subnets have it."""
        return self.metadata and not self.metadata_physical_networks

    def reaches(self, segments: Collection[Segment]) -> bool:
        """Whether it can serve a network that has these segments."""
        return not self.physical_networks or all(
            kind in ("flat", "vlan") and physical_network in self.physical_networks
            for kind, physical_network in segments
        )

    def as_dict(self) -> dict[str, Any]:
        return {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}

    @classmethod
    def from_dict(cls, reported: object) -> Self:
        """Neutron keeps a stopped agent's last heartbeat, which may be of any release."""
        given = reported.items() if isinstance(reported, Mapping) else ()
        values: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in given
        }
        usable = (f.name for f in fields(cls) if type(values.get(f.name)) is type(f.default))
        return cls(**{name: values[name] for name in usable})


DEFAULT_CAPABILITIES = Capabilities()
