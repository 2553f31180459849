"""The options of the back end `nsx`."""

from oslo_config import cfg

from ..conf.spellings import Groups, Options, also_in

#: In [DEFAULT], where Neutron's NSX plugin had them.
_DEFAULT: Options = [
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

_NSX: Options = [
    also_in(
        ["nvp"],
        cfg.StrOpt,
        "metadata_mode",
        help="Accepted, for the sake of existing files. It has no effect on LSN networks.",
    ),
    also_in(
        ["nvp"],
        cfg.StrOpt,
        "default_transport_type",
        default="stt",
        choices=["stt", "gre", "vxlan", "bridge", "ipsec_gre", "ipsec_stt"],
        help="The transport type of the logical switches that the agent creates.",
    ),
]

_NSX_LSN: Options = [
    also_in(
        ["nvp_lsn"],
        cfg.BoolOpt,
        "sync_on_missing_data",
        default=False,
        help="When a look-up finds no row in the lsn or lsn_port table, ask NSX and restore it.",
    ),
]


def list_opts() -> Groups:
    return [(None, _DEFAULT), ("nsx", _NSX), ("nsx_lsn", _NSX_LSN)]
