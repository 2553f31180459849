"""What a row of the table is made of."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tools.lab.network.dhcp_client import EVERY_OPTION, EVERY_OPTION_6, duid_of


@dataclass(frozen=True, eq=False)
class Network:
    """The prefixes of all networks lie in 10.0.0.0/8 and 2001:db8::/32, and must not overlap."""

    name: str
    #: By a name of the table's own, the fields of Neutron's API. Only `cidr` is needed.
    subnets: dict


@dataclass(frozen=True)
class Port:
    #: The subnet's name, for each address.
    on: tuple = ("v4",)
    #: Its `extra_dhcp_opts`, as values by name.
    options: dict = field(default_factory=dict)
    options_6: dict = field(default_factory=dict)
    dns_name: str = ""


@dataclass(frozen=True)
class Client:
    """What it puts into each message. A value may be a function of the MAC; None leaves it out."""

    options: dict = field(default_factory=dict)
    options_6: dict = field(default_factory=dict)
    #: The keywords of `build_ipv4`.
    header: dict = field(default_factory=dict)
    iaids: tuple = (1,)

    def all_options(self, version, mac_address):
        if version == 4:
            options = {55: EVERY_OPTION, 57: (1500).to_bytes(2)} | self.options
        else:
            options = {1: duid_of, 8: bytes(2), 6: EVERY_OPTION_6} | self.options_6
        return {code: v(mac_address) if callable(v) else v for code, v in options.items()}


@dataclass(frozen=True)
class Relay:
    """For a server that is not on the link. dnsmasq always is, so it gives the reference."""

    #: By default, the gateway of the network's first subnet of the IP version.
    address: str | None = None
    #: The suboptions of option 82, or the options of a DHCPv6 relay.
    options: dict = field(default_factory=dict)
    #: Whether a DHCPv6 relay adds option 79.
    names_the_mac: bool = True
    #: Whether a switch wraps DHCPv6 first, with no address of its own (RFC 6221).
    behind_a_switch: bool = False


@dataclass(frozen=True)
class Row:
    name: str
    network: Network
    #: It is called with a `guest.Guest` for each port.
    history: Callable
    ports: tuple = (Port(),)
    client: Client = Client()
    relay: Relay = Relay()
    #: The steps that dnsmasq may refuse. It must grant all others, so no row passes idly.
    refused: tuple = ()
    #: Steps that must do better than dnsmasq, each with the step whose reply it must get.
    like: dict = field(default_factory=dict)
