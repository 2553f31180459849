"""The options that no back end owns: [lsn], [lsn_dhcp] and [lsn_metadata].

Files may also set them in [nsx*] and [nvp*], as for Neutron's VMware plugin.
"""

import re
from typing import Any

from oslo_config import cfg

from ..model.sides import AgentMode
from .spellings import Options, also_in

DEFAULT_BACKEND = "nsx"
DOMAIN_NAME = r"^[A-Za-z0-9_.-]{0,253}$"
#: Seconds. The command line must outwait the server, whose options it cannot see.
LONGEST_ROLLBACK_TIMEOUT = 900
#: neutron-server reads these options of [lsn], and no others of ours.
PLUGIN_OPTIONS = ("agent_mode", "rollback_timeout", "leftover_check_interval", "new_networks")


def value(conf: cfg.ConfigOpts, group: str, name: str) -> Any:
    """For back ends: one of the options that they all share."""
    return conf[group][name]


def is_set(conf: cfg.ConfigOpts, group: str, name: str) -> bool:
    place = conf.get_location(name, group)
    return place is not None and place.location is not cfg.Locations.opt_default


def agent_mode(conf: cfg.ConfigOpts) -> AgentMode:
    return AgentMode(conf.lsn.agent_mode)


def pilot_projects(conf: cfg.ConfigOpts) -> frozenset[str] | None:
    """The ids that `new_networks` lists, or None for all. Raises ValueError."""
    items = frozenset(item.lower() for item in conf.lsn.new_networks if item)
    if items in ({"all"}, {"none"}):
        return None if "all" in items else frozenset()
    for item in sorted(items) or [""]:
        if item in ("all", "none") or not re.fullmatch(r"[\w.-]+", item):
            raise ValueError(f"{item!r} is no project's id; write all, none, or ids with commas")
    return items


def pilot_warnings(conf: cfg.ConfigOpts) -> list[str]:
    """Keystone's ids are hexadecimal, so anything else is probably a name. Raises ValueError."""
    return [
        f"[lsn] new_networks takes the ids of projects, and {item!r} does not look like one"
        for item in sorted(pilot_projects(conf) or ())
        if not re.fullmatch(r"[0-9a-f-]{32,}", item)
    ]


def register_for_plugin(conf: cfg.ConfigOpts) -> None:
    conf.register_opts([option for option in _LSN if option.name in PLUGIN_OPTIONS], "lsn")


_LSN: Options = [
    also_in(
        ["nsx", "nvp"],
        cfg.StrOpt,
        "agent_mode",
        default=AgentMode.AGENT.value,
        choices=[
            ("agent", "DHCP agents serve every network; this agent only keeps IPAM in step."),
            ("agentless", "LSNs serve every network."),
            ("combined", "LSNs serve new and migrated networks. It needs the server plugin."),
        ],
        help="Who serves DHCP and metadata.",
    ),
    cfg.StrOpt(
        "backend",
        default=DEFAULT_BACKEND,
        help="What runs the LSNs: kea, nsx, or another name in the entry-point group "
        "neutron_lsn.backends.",
    ),
    cfg.ListOpt(
        "new_networks",
        default=["all"],
        help="For neutron-server. Which new networks get LSNs in combined mode: all that an LSN "
        "agent can serve; none, so that only net-migrate moves any; or those of the projects whose "
        "ids are listed.",
    ),
    also_in(
        ["nsx"],
        cfg.StrOpt,
        "deployment_id",
        default="default",
        regex=r"^[A-Za-z0-9_.-]{1,40}$",
        help="A name for this cloud, which marks what it keeps in the back end, beside its "
        "generated id. Never change it: objects under another name are left alone.",
    ),
    also_in(
        ["nsx", "nvp"],
        cfg.IntOpt,
        "concurrent_connections",
        default=10,
        min=1,
        help="Networks that are reconciled at once, and so connections to each server of the back "
        "end.",
    ),
    also_in(
        ["nsx"],
        cfg.IntOpt,
        "rollback_timeout",
        default=45,
        min=1,
        max=LONGEST_ROLLBACK_TIMEOUT,
        help="For neutron-server. Seconds that a rollback waits for a DHCP agent to serve the "
        "network, before it is undone. The API request lasts as long.",
    ),
    also_in(
        ["nsx"],
        cfg.IntOpt,
        "leftover_check_interval",
        default=60,
        min=1,
        help="For neutron-server. Seconds between searches for what moves have left behind: spare "
        "DHCP ports whose time is up, and DHCP agents that serve beside an LSN.",
    ),
]

_ALSO_DHCP = ["nsx_dhcp", "nvp_dhcp"]
_LSN_DHCP: Options = [
    also_in(
        _ALSO_DHCP,
        cfg.ListOpt,
        "extra_domain_name_servers",
        default=[],
        help="IPv4 name servers that guests get after those of their subnet.",
    ),
    also_in(
        _ALSO_DHCP,
        cfg.StrOpt,
        "domain_name",
        default="openstacklocal",
        regex=DOMAIN_NAME,
        help="The domain name that guests get. Empty for none. If it is unset, neutron-server's "
        "dns_domain counts: as the plugin reports it, or else as these files give it.",
    ),
    also_in(
        _ALSO_DHCP,
        cfg.IntOpt,
        "default_lease_time",
        default=43200,
        min=1,
        max=2**32 - 1,
        help="Seconds that a lease lasts. If it is unset, neutron-server's dhcp_lease_duration "
        "counts: as the plugin reports it, or else as these files give it.",
    ),
]

_ALSO_METADATA = ["nsx_metadata", "nvp_metadata"]
_LSN_METADATA: Options = [
    also_in(
        _ALSO_METADATA,
        cfg.IPOpt,
        "metadata_server_address",
        default="127.0.0.1",
        version=4,
        help="The address at which the back end reaches Nova's metadata server.",
    ),
    also_in(
        _ALSO_METADATA,
        cfg.PortOpt,
        "metadata_server_port",
        default=8775,
        min=1,
        help="The port of Nova's metadata server.",
    ),
    also_in(
        _ALSO_METADATA,
        cfg.StrOpt,
        "metadata_shared_secret",
        default="",
        secret=True,
        help="Nova's metadata_proxy_shared_secret. Write a dollar sign twice.",
    ),
    also_in(
        _ALSO_METADATA,
        cfg.BoolOpt,
        "enable_isolated_metadata",
        default=False,
        help="Serve metadata also on subnets that no router is plugged into. Setting it to false "
        "says that DHCP agents serve none there either; while it is unset, migrating such a subnet "
        "needs --force.",
    ),
]

GROUPS = {"lsn": _LSN, "lsn_dhcp": _LSN_DHCP, "lsn_metadata": _LSN_METADATA}
