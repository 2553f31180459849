"""Which file set an option, for messages that send the operator to the right place.

oslo.config cannot tell: its `get_location` names the last file that has the option's section.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from oslo_config import cfg

from .spellings import other_sections, variable_name

_FILES = "neutron_lsn_files"
_SECTION_OR_OPTION = re.compile(r"\[(\w+)\]|(\w+)")


@dataclass(frozen=True)
class Setting:
    """One `name = text` line."""

    source: str
    #: In lower case.
    section: str
    name: str
    text: str


@dataclass(frozen=True)
class ConfigFile:
    name: str
    sections: Mapping[str, Mapping[str, Sequence[str]]]


def remember(conf: cfg.ConfigOpts, files: Sequence[ConfigFile]) -> None:
    vars(conf)[_FILES] = files


def files_read(conf: cfg.ConfigOpts) -> Sequence[ConfigFile]:
    """The files in the order in which they were read. A later one wins."""
    files: Sequence[ConfigFile] = vars(conf).get(_FILES, ())
    return files


def describe_files(conf: cfg.ConfigOpts) -> str:
    if files := files_read(conf):
        return f"read {', '.join(file.name for file in files)}"
    names, project = f"{conf.project}.conf or {conf.prog}.conf", conf.project
    return f"no --config-file was given, and no {names} is in /etc/{project}, /etc, ~/.{project}, ~"


def settings(conf: cfg.ConfigOpts) -> Iterator[Setting]:
    for file in files_read(conf):
        for section, values in file.sections.items():
            for name, texts in values.items():
                yield Setting(file.name, section.lower(), name, texts[-1])


def spellings(group: str | None, option: cfg.Opt) -> list[tuple[str, str]]:
    """Each section and name that may set the option. Within one file, the first of them wins."""
    section = group or "DEFAULT"
    older = [
        ((old.group or section).lower(), old.name or option.dest) for old in option.deprecated_opts
    ]
    return [(section.lower(), option.dest), *older]


def find(conf: cfg.ConfigOpts, group: str | None, name: str) -> Setting | None:
    """The line that counts, or the environment variable that overrides it."""
    section = (group or "DEFAULT").lower()
    try:
        option = conf._get_opt_info(name, group)["opt"]
        wanted, others = spellings(group, option), other_sections(option)
    except (cfg.NoSuchOptError, cfg.NoSuchGroupError):
        wanted, others = [(section, name)], []
    for each in (section, *others):
        if (variable := variable_name(each, name)) in os.environ:
            return Setting(f"the variable {variable}", each, name, os.environ[variable])
    lines = {(line.source, line.section, line.name): line for line in settings(conf)}
    keys = ((file.name, *spelling) for file in reversed(files_read(conf)) for spelling in wanted)
    return next((lines[key] for key in keys if key in lines), None)


def as_spelled(conf: cfg.ConfigOpts, group: str | None, name: str) -> str:
    """`[section] name` for a message, with the section that the operator's file uses."""
    setting = find(conf, group, name)
    return f"[{setting.section if setting else group}] {name}" if group else name


def with_source(conf: cfg.ConfigOpts, message: str) -> str:
    """Add the file to a message of the form `[section] option or other_option: problem`."""
    group, sources = None, {}
    for section, name in _SECTION_OR_OPTION.findall(message.partition(": ")[0]):
        if section:
            group = None if section == "DEFAULT" else section
        elif setting := find(conf, group, name):
            sources[setting.source] = True
    if sources:
        return f"{message} (set in {' and '.join(sources)})"
    return message if files_read(conf) else f"{message} ({describe_files(conf)})"
