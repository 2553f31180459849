"""Reading configuration files, with errors of one line that never quote a secret."""

import codecs
import contextlib
import re
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path

from oslo_config import cfg, iniparser
from oslo_log import log
from oslo_messaging import opts as messaging_options

from .options import list_opts, set_library_defaults

PROJECT = "neutron-lsn"


class ConfigError(Exception):
    """The message names the option or the file, and what is wrong with it."""


def load(arguments: Sequence[str], program: str | None = None) -> cfg.ConfigOpts:
    """Parse a command line such as `--config-file F`, and check each option."""
    conf = cfg.ConfigOpts()
    log.register_options(conf)
    set_library_defaults()
    # The messaging driver would register its own only when it connects: too late to check them.
    ours_and_messaging = [*list_opts(), *messaging_options.list_opts()]
    for group, options in ours_and_messaging:
        conf.register_opts(options, group)
    # Without a limit, the broker pushes all that gathered while we were down into our memory.
    conf.set_default("rabbit_qos_prefetch_count", 1000, "oslo_messaging_rabbit")
    try:
        with _tolerant_parser():
            conf(list(arguments), project=PROJECT, prog=program, version=metadata.version(PROJECT))
    except (cfg.Error, OSError) as error:
        raise ConfigError(str(error)) from None
    for group, options in ours_and_messaging:
        for option in options:
            _check(conf, group, option)
    return conf


def _check(conf: cfg.ConfigOpts, group: str | None, option: cfg.Opt) -> None:
    name = f"[{group}] {option.name}" if group else option.name
    try:
        value = (conf[group] if group else conf)[option.dest]
    except (cfg.NoSuchOptError, cfg.TemplateSubstitutionError, RecursionError):
        raise ConfigError(f"{name}: a $ refers to another option; write $$ for the sign") from None
    except cfg.Error as error:
        problem = " ".join(str(error).rpartition("is not valid: ")[2].split())
        raise ConfigError(f"{name}: {problem}") from None
    if isinstance(value, str) and "\n" in value:
        raise ConfigError(f"{name}: the line below it is indented, and so continues its value")
    if value is None and option.default is not None:
        raise ConfigError(f"{name}: it has no value")


@contextlib.contextmanager
def _tolerant_parser() -> Iterator[None]:
    """oslo.config has no hook for how a file is decoded, so its reader is swapped for a while."""
    original = cfg.ConfigParser.parse
    cfg.ConfigParser.parse = _parse  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        cfg.ConfigParser.parse = original  # type: ignore[method-assign]


def _parse(parser: cfg.ConfigParser) -> None:
    lines = re.split(r"\r\n|\r|\n", _decode(parser.filename))
    try:
        iniparser.BaseParser.parse(parser, map(_normalized, lines))
    except iniparser.ParseError as error:  # Its text quotes the line, which may hold a password.
        raise ConfigError(f"{parser.filename}, line {parser.lineno}: {error.msg}") from None


def _decode(filename: str) -> str:
    content = Path(filename).read_bytes()
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{filename}, line {line}: it is not UTF-8 text") from None


def _normalized(line: str) -> str:
    # oslo.config folds the case of every section name but this one.
    return "[DEFAULT]" if line.rstrip().upper() == "[DEFAULT]" else line
