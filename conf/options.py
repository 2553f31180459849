"""The list of all options, and those that belong to no other module."""

import functools
import socket
from typing import Any

import oslo_messaging
import stevedore
from oslo_config import cfg, types

from . import entry_points, lsn_options
from .lsn_options import DOMAIN_NAME
from .spellings import Groups, Options

_GROUP = "oslo.config.opts"
DEFAULT_CONNECTION = "sqlite:////var/lib/neutron-lsn/neutron-lsn.sqlite"


def _machine_name() -> str | None:
    """None if Neutron would refuse it as a `host`, so that the operator is asked for another."""
    try:
        return str(types.HostAddress()(socket.gethostname()))
    except ValueError:
        return None


_DEFAULT: Options = [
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
        help="Networks that a periodic resync checks each second. With 0 there is no limit, and "
        "there is none at start or after an outage.",
    ),
]

#: Neutron's options, which count when the agent is also given Neutron's files.
_NEUTRON: Options = [
    cfg.StrOpt(
        "dns_domain",
        regex=DOMAIN_NAME,
        help="Neutron's option. Guests get this domain unless [lsn_dhcp] domain_name is set.",
    ),
    cfg.IntOpt(
        "dhcp_lease_duration",
        min=-1,
        help="Neutron's option. Leases last this many seconds, or with -1 for ever, unless "
        "[lsn_dhcp] default_lease_time is set.",
    ),
    cfg.BoolOpt(
        "enable_isolated_metadata",
        default=False,
        help="The DHCP agent's option. It only causes a warning while ours, in [lsn_metadata], "
        "is off.",
    ),
    cfg.BoolOpt("force_metadata", default=False, help="As enable_isolated_metadata."),
    cfg.StrOpt(
        "state_path",
        default="/var/lib/neutron",
        help="Neutron's option. It is read only where another value refers to it.",
    ),
]

_ML2: Options = [
    cfg.ListOpt(
        "mechanism_drivers",
        default=[],
        help="Neutron's option. With ovn among them, a back end that cannot serve beside OVN is "
        "refused.",
    ),
]

_AGENT: Options = [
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

_DATABASE: Options = [
    cfg.StrOpt(
        "connection",
        default=DEFAULT_CONNECTION,
        secret=True,
        help="The SQLAlchemy URL of the LSN and IPAM tables. An SQLite file is set up on first "
        "start; for MariaDB, MySQL and PostgreSQL run neutron-nsx-manage db-sync. For those, "
        "oslo.db's other options of this section apply too.",
    ),
]

_MONITORING: Options = [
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
        help="Seconds between probes of the broker, the database, the back end and IPAM.",
    ),
]


def list_opts() -> Groups:
    """All of neutron-lsn's options, with those of every installed back end and IPAM driver."""
    return [
        (None, _DEFAULT + _NEUTRON),
        ("agent", _AGENT),
        ("database", _DATABASE),
        *lsn_options.GROUPS.items(),
        ("ml2", _ML2),
        ("monitoring", _MONITORING),
        *published_by("backends"),
        *published_by("ipam_drivers"),
    ]


@functools.cache
def published_by(kind: str) -> Groups:
    """The options of the entry points `neutron_lsn.KIND.NAME` in `oslo.config.opts`.

    These name small modules, so the options are known without loading a back end or a driver.
    """
    names = [
        name for name in entry_points.installed(_GROUP) if name.startswith(f"neutron_lsn.{kind}.")
    ]
    # stevedore logs one that does not load, so a broken package that is not in use stops nothing.
    loaded: Any = stevedore.NamedExtensionManager(_GROUP, names, name_order=True)
    return [group for extension in loaded for group in extension.plugin()]


def set_library_defaults() -> None:
    """The sample's generator calls this too."""
    oslo_messaging.set_transport_defaults(control_exchange="neutron")
