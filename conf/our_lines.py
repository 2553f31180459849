"""Which lines of an operator's files are meant for neutron-lsn. The files may be Neutron's too."""

from collections.abc import Iterator

from oslo_config import cfg

from . import lsn_options, options, sources
from .spellings import Groups


def ignored(conf: cfg.ConfigOpts) -> list[sources.Setting]:
    """Those that set no option: typing errors, and what is left of the VMware plugin's files."""
    known, prefixes = set(_spellings(options.list_opts())), _our_prefixes()
    return [
        line
        for line in sources.settings(conf)
        if line.section.startswith(prefixes) and (line.section, line.name) not in known
    ]


def is_ignored(line: sources.Setting) -> str:
    return f"[{line.section}] {line.name}, in {line.source}, is ignored"


def configure_an_agent(conf: cfg.ConfigOpts) -> bool:
    """Whether any line is one that only an agent with a back end reads, even a misplaced one."""
    prefixes = _our_prefixes()
    return any(
        line.name not in lsn_options.PLUGIN_OPTIONS
        and (line.section.startswith(prefixes) or line.name.startswith(prefixes))
        for line in sources.settings(conf)
    ) or any(
        not option.default and (conf[group] if group else conf)[option.dest]
        for group, members in options.published_by("backends")
        for option in members
    )


def _our_prefixes() -> tuple[str, ...]:
    """Our sections and those of every installed back end, in any spelling."""
    groups = [*lsn_options.GROUPS.items(), *options.published_by("backends")]
    return tuple({section for section, _ in _spellings(groups)} - {"default"})


def _spellings(groups: Groups) -> Iterator[tuple[str, str]]:
    for group, members in groups:
        for option in members:
            yield from sources.spellings(group, option)
