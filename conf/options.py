"""Every option. The sample configuration is generated from these."""

import socket
from typing import Any, TypeAlias

import oslo_messaging
from oslo_config import cfg, types

from .netbox_options import NETBOX

# Quoted, since older oslo.config has no generic Opt.
_Options: TypeAlias = "list[cfg.Opt[Any]]"

DEFAULT_CONNECTION = "sqlite:////var/lib/neutron-lsn/neutron-lsn.sqlite"
_DOMAIN_NAME = r"^[A-Za-z0-9_.-]{0,253}$"


def _machine_name() -> str | None:
    """None if Neutron would refuse it as a `host`, so that the operator is asked for another."""
    try:
        return str(types.HostAddress()(socket.gethostname()))
    except ValueError:
        return None


_DEFAULT: _Options = [
    cfg.HostAddressOpt(
        "host",
        default=_machine_name(),
        sample_default="<the machine's host name>",
        help="The agent's name in Neutron. Up to its first dot, it must differ from that of every "
        "other DHCP agent.",
    ),
    cfg.StrOpt(
        "ipam_driver",
        default="lsn_sql",
        help="The IPAM driver that records addresses. To the agent, 'internal' means lsn_sql.",
    ),
    cfg.IntOpt(
        "resync_interval",
        default=300,
        min=0,
        help="Seconds between full comparisons with Neutron. With 0, only at start.",
    ),
    cfg.FloatOpt(
        "resync_rate",
        default=10,
        min=0,
        help="Networks that a resync takes up each second. With 0, and at start, no limit.",
    ),
    cfg.ListOpt(
        "nsx_controllers",
        default=[],
        deprecated_name="nvp_controllers",
        help="NSX controllers, each as host[:port] (HTTPS, on 443 by default) or as a URL.",
    ),
    cfg.StrOpt("nsx_user", default="admin", deprecated_name="nvp_user", help="The NSX account."),
    cfg.StrOpt(
        "nsx_password",
        default="admin",
        secret=True,
        deprecated_name="nvp_password",
        help="The password of the NSX account. Write a dollar sign twice.",
    ),
    cfg.StrOpt(
        "nsx_ca_file",
        help="A PEM file with the authorities that sign the controllers' certificates. "
        "By default, the public ones.",
    ),
    cfg.BoolOpt("nsx_insecure", default=False, help="Accept any certificate from a controller."),
    cfg.IntOpt("http_timeout", default=30, min=1, help="Seconds to wait for one controller."),
    cfg.IntOpt(
        "retries",
        default=2,
        min=0,
        help="How often a request is repeated after each controller has had its turn. "
        "After that, its network waits and is tried again.",
    ),
    cfg.IntOpt("redirects", default=2, min=0, help="How many redirects a request follows."),
    cfg.StrOpt(
        "default_service_cluster_uuid",
        help="The service cluster (from NSX 4.2, the edge cluster) that runs the LSNs.",
    ),
    cfg.StrOpt(
        "default_tz_uuid",
        help="If set, the agent creates a missing logical switch in this transport zone. "
        "Leave it unset where the L2 plugin creates switches.",
    ),
]

#: Neutron's options, which count when the agent is also given Neutron's files.
_NEUTRON: _Options = [
    cfg.StrOpt(
        "dns_domain",
        regex=_DOMAIN_NAME,
        help="Neutron's option. Guests get this domain unless [nsx_dhcp] domain_name is set.",
    ),
    cfg.IntOpt(
        "dhcp_lease_duration",
        min=-1,
        help="Neutron's option. Leases last this many seconds, or with -1 for ever, unless "
        "[nsx_dhcp] default_lease_time is set.",
    ),
    cfg.BoolOpt(
        "enable_isolated_metadata",
        default=False,
        help="The DHCP agent's option. It only causes a warning while ours, in [nsx_metadata], "
        "is off.",
    ),
    cfg.BoolOpt("force_metadata", default=False, help="As enable_isolated_metadata."),
    cfg.StrOpt(
        "state_path",
        default="/var/lib/neutron",
        help="Neutron's option. It is read only where another value refers to it.",
    ),
]

_ML2: _Options = [
    cfg.ListOpt(
        "mechanism_drivers",
        default=[],
        help="Neutron's option. With ovn among them, only agent mode is accepted.",
    ),
]

_AGENT: _Options = [
    cfg.FloatOpt(
        "report_interval",
        default=30,
        min=0.1,
        help="Seconds between heartbeats. Keep it under half of the server's agent_down_time.",
    ),
    cfg.StrOpt(
        "availability_zone", default="nova", max_length=255, help="The agent's availability zone."
    ),
]

_DATABASE: _Options = [
    cfg.StrOpt(
        "connection",
        default=DEFAULT_CONNECTION,
        secret=True,
        help="The SQLAlchemy URL of the LSN and IPAM tables. An SQLite file is set up on first "
        "start; for MariaDB, MySQL and PostgreSQL run neutron-nsx-manage db-sync. For those, "
        "oslo.db's other options of this section apply too.",
    ),
]

_MONITORING: _Options = [
    cfg.BoolOpt("enabled", default=False, help="Serve /metrics, for Prometheus, and /health."),
    cfg.IPOpt(
        "bind_host",
        default="127.0.0.1",
        help="The address to listen on. Neither page asks for a login.",
    ),
    cfg.PortOpt("bind_port", default=9797, min=1, help="The port to listen on."),
    cfg.FloatOpt(
        "probe_interval",
        default=10,
        min=0.1,
        help="Seconds between looks at the broker, the database, NSX and the IPAM driver.",
    ),
]

#: neutron-server reads this one too.
AGENT_MODE = cfg.StrOpt(
    "agent_mode",
    default="agent",
    choices=[
        ("agent", "DHCP agents serve every network; this agent only keeps IPAM in step."),
        ("agentless", "LSNs serve every network."),
        ("combined", "LSNs serve new and migrated networks. It needs the server plugin."),
    ],
    deprecated_group="nvp",
    help="Who serves DHCP and metadata.",
)

#: Seconds. The command line must outwait the server, whose options it cannot see.
LONGEST_ROLLBACK_TIMEOUT = 900

#: Only neutron-server reads these two.
ROLLBACK_TIMEOUT = cfg.IntOpt(
    "rollback_timeout",
    default=45,
    min=1,
    max=LONGEST_ROLLBACK_TIMEOUT,
    help="For neutron-server. Seconds that a rollback waits for a DHCP agent to serve the "
    "network, before it is undone. The API request lasts as long.",
)
LEFTOVER_CHECK_INTERVAL = cfg.IntOpt(
    "leftover_check_interval",
    default=60,
    min=1,
    help="For neutron-server. Seconds between searches for what moves have left behind: spare "
    "DHCP ports whose time is up, and DHCP agents that serve beside an LSN.",
)

_NSX: _Options = [
    AGENT_MODE,
    ROLLBACK_TIMEOUT,
    LEFTOVER_CHECK_INTERVAL,
    cfg.StrOpt(
        "metadata_mode",
        deprecated_group="nvp",
        help="Accepted, for the sake of existing files. It has no effect on LSN networks.",
    ),
    cfg.IntOpt(
        "concurrent_connections",
        default=10,
        min=1,
        deprecated_group="nvp",
        help="Connections to each controller, and so networks worked on at once.",
    ),
    cfg.StrOpt(
        "default_transport_type",
        default="stt",
        choices=["stt", "gre", "vxlan", "bridge", "ipsec_gre", "ipsec_stt"],
        deprecated_group="nvp",
        help="The transport type of the logical switches that the agent creates.",
    ),
    cfg.StrOpt(
        "deployment_id",
        default="default",
        regex=r"^[A-Za-z0-9_.-]{1,40}$",
        help="Marks the NSX objects of this cloud. Give each cloud that shares an NSX its own, "
        "and never change it: objects with another mark are left alone, and those with ours are "
        "deleted if Neutron lacks their network.",
    ),
]

_NSX_LSN: _Options = [
    cfg.BoolOpt(
        "sync_on_missing_data",
        default=False,
        deprecated_group="nvp_lsn",
        help="When a look-up finds no row in the lsn or lsn_port table, ask NSX and restore it.",
    ),
]

_NSX_DHCP: _Options = [
    cfg.ListOpt(
        "extra_domain_name_servers",
        default=[],
        deprecated_group="nvp_dhcp",
        help="IPv4 name servers that guests get after those of their subnet.",
    ),
    cfg.StrOpt(
        "domain_name",
        default="openstacklocal",
        regex=_DOMAIN_NAME,
        deprecated_group="nvp_dhcp",
        help="The domain name that guests get. Empty for none. If it is unset, dns_domain counts.",
    ),
    cfg.IntOpt(
        "default_lease_time",
        default=43200,
        min=1,
        max=2**32 - 1,
        deprecated_group="nvp_dhcp",
        help="Seconds that a lease lasts. If it is unset, dhcp_lease_duration counts.",
    ),
]

_NSX_METADATA: _Options = [
    cfg.IPOpt(
        "metadata_server_address",
        default="127.0.0.1",
        version=4,
        deprecated_group="nvp_metadata",
        help="The address at which NSX's service nodes reach Nova's metadata server.",
    ),
    cfg.PortOpt(
        "metadata_server_port",
        default=8775,
        min=1,
        deprecated_group="nvp_metadata",
        help="The port of Nova's metadata server.",
    ),
    cfg.StrOpt(
        "metadata_shared_secret",
        default="",
        secret=True,
        deprecated_group="nvp_metadata",
        help="Nova's metadata_proxy_shared_secret. Write a dollar sign twice.",
    ),
    cfg.BoolOpt(
        "enable_isolated_metadata",
        default=False,
        deprecated_group="nvp_metadata",
        help="Serve metadata also on subnets that no router is plugged into.",
    ),
]


def list_opts() -> list[tuple[str | None, _Options]]:
    return [
        (None, _DEFAULT + _NEUTRON),
        ("agent", _AGENT),
        ("database", _DATABASE),
        ("ml2", _ML2),
        ("monitoring", _MONITORING),
        ("netbox", NETBOX),
        ("nsx", _NSX),
        ("nsx_lsn", _NSX_LSN),
        ("nsx_dhcp", _NSX_DHCP),
        ("nsx_metadata", _NSX_METADATA),
    ]


def set_library_defaults() -> None:
    """The sample's generator calls this too."""
    oslo_messaging.set_transport_defaults(control_exchange="neutron")
