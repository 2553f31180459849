"""The options of the back end `kea`."""

from oslo_config import cfg

from ..conf.spellings import Groups, Options
from ..haproxy.options import HAPROXY

_HIGHEST_SUBNET_ID = 2**32 - 2

KEA: Options = [
    cfg.ListOpt(
        "dhcp4_urls",
        default=[],
        help="The control socket of each kea-dhcp4: a path such as /run/kea/kea4-ctrl-socket, or a "
        "URL such as https://192.0.2.2:8004/. The agent writes to all of them.",
    ),
    cfg.ListOpt(
        "dhcp6_urls",
        default=[],
        help="The same for each kea-dhcp6. Without any, DHCPv6 is reported unserved.",
    ),
    cfg.ListOpt(
        "physical_networks",
        default=[],
        help="The physical networks whose flat and VLAN networks reach these servers.",
    ),
    cfg.ListOpt(
        "allowed_prefixes",
        default=[],
        help="The prefixes in which members may make subnets with DHCP. If this is set, no other "
        "new subnet is served; one that is served already stays. List those of both IP versions.",
    ),
    cfg.BoolOpt(
        "persist",
        help="Whether Kea saves what it holds, so that it serves after a restart while the agent "
        "is down. Unset, it saves only if it runs on a working copy from neutron-lsn-kea-prepare. "
        "With true, it overwrites the file that it runs on, even your own, which then loses its "
        "comments and includes. With false, it never saves.",
    ),
    cfg.StrOpt("username", help="For Kea's basic authentication."),
    cfg.StrOpt("password", default="", secret=True, help="Write a dollar sign twice."),
    cfg.StrOpt("ca_file", help="The authorities that vouch for the servers, if not the system's."),
    cfg.StrOpt("cert_file", help="The agent's client certificate, if the servers ask for one."),
    cfg.StrOpt("key_file", help="Its key, unless cert_file holds that too."),
    cfg.BoolOpt("insecure", default=False, help="Accept any certificate from the servers."),
    cfg.IntOpt(
        "timeout",
        default=10,
        min=1,
        max=600,
        help="Seconds to wait for a reply. A server that takes longer counts as down.",
    ),
    cfg.IntOpt(
        "first_subnet_id",
        default=1_000_000_000,
        min=1,
        max=_HIGHEST_SUBNET_ID,
        help="Our subnets get Kea's ids from this one to last_subnet_id. Keep your own outside.",
    ),
    cfg.IntOpt(
        "last_subnet_id",
        default=1_999_999_999,
        min=1,
        max=_HIGHEST_SUBNET_ID,
        help="See first_subnet_id.",
    ),
    cfg.StrOpt(
        "server_set",
        regex=r"^[A-Za-z0-9_.-]{0,40}$",
        help="A name for these servers. Of the agents that give the same one, only one writes. It "
        "is needed if two agents list the same servers under different URLs.",
    ),
]


def list_opts() -> Groups:
    return [("haproxy", HAPROXY), ("kea", KEA)]
