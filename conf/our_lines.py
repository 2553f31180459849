"""Which lines of an operator's files are meant for neutron-lsn. The files may be Neutron's too."""

from oslo_config import cfg

from . import sources
from .lsn_options import PLUGIN_OPTIONS
from .options import list_opts

_PREFIXES = ("haproxy", "kea", "lsn", "nsx", "nvp")
#: Options of Neutron's old NSX plugin that stood in [DEFAULT], and that concerned its client.
_OLD_CLIENT_OPTIONS = ("req_timeout", "conn_idle_timeout")


def ignored(conf: cfg.ConfigOpts) -> list[sources.Setting]:
    """Those that set no option: the rest of an old nsx.ini, and typing errors."""
    known = {
        spelling
        for group, options in list_opts()
        for option in options
        for spelling in sources.spellings(group, option)
    }
    return [
        line
        for line in sources.settings(conf)
        if _is_in_our_section(line)
        or (line.section == "default" and line.name in _OLD_CLIENT_OPTIONS)
        if (line.section, line.name) not in known
    ]


def configure_an_agent(conf: cfg.ConfigOpts) -> bool:
    """Whether any line is one that only an agent with a back end reads, even a misplaced one."""
    names_nsx = conf.nsx_controllers or conf.default_service_cluster_uuid
    return bool(names_nsx) or any(
        line.name not in PLUGIN_OPTIONS
        and (_is_in_our_section(line) or line.name.startswith(_PREFIXES))
        for line in sources.settings(conf)
    )


def _is_in_our_section(line: sources.Setting) -> bool:
    return line.section.startswith(_PREFIXES)
