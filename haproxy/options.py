"""The options of the metadata proxies that belong to the back end `kea`."""

from oslo_config import cfg

from ..conf.spellings import Options

HAPROXY: Options = [
    cfg.ListOpt(
        "sockets",
        default=[],
        help="The admin socket of each HAProxy that serves metadata beside Kea: a path, or "
        "HOST:PORT for TLS. Without any, metadata is reported unserved.",
    ),
    cfg.ListOpt(
        "physical_networks",
        default=[],
        help="The physical networks whose guests get metadata. List only those on which no guest "
        "can send from another's address, since a proxy knows a guest by that alone.",
    ),
    cfg.IntOpt(
        "identity_ttl",
        default=600,
        min=0,
        max=365 * 86400,
        help="Seconds for which a proxy serves on after an agent has last vouched for it. It then "
        "answers 503. With 0 it serves on for ever.",
    ),
    cfg.StrOpt("ca_file", help="The authorities that vouch for the proxies, if not the system's."),
    cfg.StrOpt("cert_file", help="The agent's client certificate, for a proxy at HOST:PORT."),
    cfg.StrOpt("key_file", help="Its key, unless cert_file holds that too."),
    cfg.IntOpt(
        "timeout",
        default=3,
        min=1,
        max=600,
        help="Seconds to wait for a reply. A proxy that takes longer counts as down.",
    ),
]
