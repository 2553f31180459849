"""The options that no back end owns: [lsn], [lsn_dhcp] and [lsn_metadata].

Files may also set them in [nsx*] and [nvp*], and programs may read and override them in [nsx*].
"""

import os
import re
from typing import Any

from oslo_config import cfg

from ..model.sides import AgentMode
from .spellings import Option, Options, also_in

DEFAULT_BACKEND = "nsx"
DOMAIN_NAME = r"^[A-Za-z0-9_.-]{0,253}$"
#: Seconds. The command line must outwait the server, whose options it cannot see.
LONGEST_ROLLBACK_TIMEOUT = 900
#: neutron-server reads these options of [lsn], and no others of ours.
PLUGIN_OPTIONS = ("agent_mode", "rollback_timeout", "leftover_check_interval", "new_networks")

OLD_SECTIONS = {"lsn": "nsx", "lsn_dhcp": "nsx_dhcp", "lsn_metadata": "nsx_metadata"}
GROUPS: dict[str, Options] = {group: [] for group in OLD_SECTIONS}
OLD_GROUPS: dict[str, Options] = {group: [] for group in OLD_SECTIONS.values()}


def value(conf: cfg.ConfigOpts, group: str, name: str) -> Any:
    """Read one of these options, whichever way it was set."""
    return conf[_deciding_group(conf, group, name)][name]


def read(conf: cfg.ConfigOpts, group: str | None, name: str) -> Any:
    """Read any option. For one of these, under either group, only the value that decides counts."""
    for new, old in OLD_SECTIONS.items():
        if group in (new, old) and any(option.name == name for option in OLD_GROUPS[old]):
            return value(conf, new, name)
    return (conf[group] if group else conf)[name]


def is_set(conf: cfg.ConfigOpts, group: str, name: str) -> bool:
    return _origin(conf, _deciding_group(conf, group, name), name) is not cfg.Locations.opt_default


def agent_mode(conf: cfg.ConfigOpts) -> AgentMode:
    return AgentMode(value(conf, "lsn", "agent_mode"))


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


def variable_name(group: str, name: str) -> str:
    """The environment variable from which oslo.config reads an option."""
    return f"OS_{group}__{name}".upper()


def register_for_plugin(conf: cfg.ConfigOpts) -> None:
    for group, options in (("lsn", GROUPS["lsn"]), ("nsx", OLD_GROUPS["nsx"])):
        conf.register_opts([option for option in options if option.name in PLUGIN_OPTIONS], group)


def _deciding_group(conf: cfg.ConfigOpts, group: str, name: str) -> str:
    """Both groups read the same lines of a file, but an override or a variable reaches only one."""
    kinds = cfg.Locations
    strongest_first = [kinds.set_override, kinds.environment, kinds.user, kinds.set_default]
    groups = (group, OLD_SECTIONS[group])
    origins = [_origin(conf, each, name) for each in groups]
    return next((groups[origins.index(kind)] for kind in strongest_first if kind in origins), group)


def _origin(conf: cfg.ConfigOpts, group: str, name: str) -> cfg.Locations:
    try:
        place = conf.get_location(name, group)
    except (cfg.Error, RecursionError):  # The value is wrong, which matters only if it decides.
        is_variable = variable_name(group, name) in os.environ
        return cfg.Locations.environment if is_variable else cfg.Locations.user
    return place.location if place else cfg.Locations.opt_default


def _define(
    group: str, kind: type[Any], name: str, *, in_nvp: bool = True, **arguments: Any
) -> Option:
    """Add the option to its group, and to that group's old name. Returns the latter's copy."""
    old, oldest = OLD_SECTIONS[group], [group.replace("lsn", "nvp")] if in_nvp else []
    GROUPS[group].append(also_in([old, *oldest], kind, name, **arguments))
    OLD_GROUPS[old].append(also_in([group, *oldest], kind, name, **arguments))
    return OLD_GROUPS[old][-1]


AGENT_MODE = _define(
    "lsn",
    cfg.StrOpt,
    "agent_mode",
    default=AgentMode.AGENT.value,
    choices=[
        ("agent", "DHCP agents serve every network; this agent only keeps IPAM in step."),
        ("agentless", "LSNs serve every network."),
        ("combined", "LSNs serve new and migrated networks. It needs the server plugin."),
    ],
    help="Who serves DHCP and metadata.",
)
GROUPS["lsn"].append(
    cfg.StrOpt(
        "backend",
        default=DEFAULT_BACKEND,
        help="What runs the LSNs: kea, nsx, or another name in the entry-point group "
        "neutron_lsn.backends.",
    )
)
GROUPS["lsn"].append(
    cfg.ListOpt(
        "new_networks",
        default=["all"],
        help="For neutron-server. Which new networks get LSNs in combined mode: all that an LSN "
        "agent can serve; none, so that only net-migrate moves any; or those of the projects "
        "whose ids are listed.",
    )
)
_define(
    "lsn",
    cfg.StrOpt,
    "deployment_id",
    in_nvp=False,
    default="default",
    regex=r"^[A-Za-z0-9_.-]{1,40}$",
    help="A name for this cloud, which marks what it keeps in the back end, beside its generated "
    "id. Never change it: objects under another name are left alone.",
)
_define(
    "lsn",
    cfg.IntOpt,
    "concurrent_connections",
    default=10,
    min=1,
    help="Networks that are reconciled at once, and so connections to each server of the back end.",
)
_define(
    "lsn",
    cfg.IntOpt,
    "rollback_timeout",
    in_nvp=False,
    default=45,
    min=1,
    max=LONGEST_ROLLBACK_TIMEOUT,
    help="For neutron-server. Seconds that a rollback waits for a DHCP agent to serve the "
    "network, before it is undone. The API request lasts as long.",
)
_define(
    "lsn",
    cfg.IntOpt,
    "leftover_check_interval",
    in_nvp=False,
    default=60,
    min=1,
    help="For neutron-server. Seconds between searches for what moves have left behind: spare "
    "DHCP ports whose time is up, and DHCP agents that serve beside an LSN.",
)

_define(
    "lsn_dhcp",
    cfg.ListOpt,
    "extra_domain_name_servers",
    default=[],
    help="IPv4 name servers that guests get after those of their subnet.",
)
_define(
    "lsn_dhcp",
    cfg.StrOpt,
    "domain_name",
    default="openstacklocal",
    regex=DOMAIN_NAME,
    help="The domain name that guests get. Empty for none. If it is unset, neutron-server's "
    "dns_domain counts: as the plugin reports it, or else as these files give it.",
)
_define(
    "lsn_dhcp",
    cfg.IntOpt,
    "default_lease_time",
    default=43200,
    min=1,
    max=2**32 - 1,
    help="Seconds that a lease lasts. If it is unset, neutron-server's dhcp_lease_duration counts: "
    "as the plugin reports it, or else as these files give it.",
)

_define(
    "lsn_metadata",
    cfg.IPOpt,
    "metadata_server_address",
    default="127.0.0.1",
    version=4,
    help="The address at which the back end reaches Nova's metadata server.",
)
_define(
    "lsn_metadata",
    cfg.PortOpt,
    "metadata_server_port",
    default=8775,
    min=1,
    help="The port of Nova's metadata server.",
)
_define(
    "lsn_metadata",
    cfg.StrOpt,
    "metadata_shared_secret",
    default="",
    secret=True,
    help="Nova's metadata_proxy_shared_secret. Write a dollar sign twice.",
)
_define(
    "lsn_metadata",
    cfg.BoolOpt,
    "enable_isolated_metadata",
    default=False,
    help="Serve metadata also on subnets that no router is plugged into. Setting it to false says "
    "that DHCP agents serve none there either; while it is unset, migrating such a subnet needs "
    "--force.",
)
