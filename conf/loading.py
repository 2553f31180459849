"""Reading configuration files, with errors of one line that never quote a secret."""

import codecs
import contextlib
import re
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path

from oslo_config import cfg, iniparser
from oslo_log import versionutils

from . import libraries, sources
from .spellings import Groups

PROJECT = "neutron-lsn"

#: oslo.db then takes SQLAlchemy's default.
_MAY_BE_EMPTY = ("max_pool_size", "max_overflow")


class ConfigError(Exception):
    """The message names the option or the file, and what is wrong with it."""


def load(
    arguments: Sequence[str], program: str | None = None, conf: cfg.ConfigOpts | None = None
) -> cfg.ConfigOpts:
    """Parse a command line such as `--config-file F`, and check each option.

    A process passes cfg.CONF, which several oslo libraries read whatever they are handed.
    Without `conf` the result is a new object, so that one process can hold several.
    """
    conf = cfg.ConfigOpts() if conf is None else conf
    logging_options, other_options = libraries.register_options(conf)
    try:
        with _own_parser(conf):
            conf(list(arguments), project=PROJECT, prog=program, version=metadata.version(PROJECT))
    except (cfg.Error, OSError) as error:
        raise ConfigError(str(error)) from None
    with naming_the_file(conf):
        for groups, one_line in ((logging_options, False), (other_options, True)):
            for group, options in groups:
                for option in options:
                    _check(conf, group, option, one_line)
    libraries.fit_to_this_process(conf)
    return conf


def add_options(conf: cfg.ConfigOpts, groups: Groups) -> None:
    """Register and check options that were not known to `load`, such as a back end's."""
    for group, options in groups:
        conf.register_opts(options, group)
        for option in options:
            _check(conf, group, option, one_line=True)


@contextlib.contextmanager
def naming_the_file(conf: cfg.ConfigOpts) -> Iterator[None]:
    """Add to a ConfigError where its option was set."""
    try:
        yield
    except ConfigError as error:
        raise type(error)(sources.with_source(conf, str(error))) from None


def _check(conf: cfg.ConfigOpts, group: str | None, option: cfg.Opt, one_line: bool) -> None:
    name = sources.as_spelled(conf, group, option.dest)
    setting = sources.find(conf, group, option.dest)
    # First, since the other messages would quote the line below, which may hold a password.
    if setting and _swallows_a_line(option, setting.text, one_line):
        raise ConfigError(f"{name}: the line below it is indented, and so continues its value")
    try:
        value = (conf[group] if group else conf)[option.dest]
    except (cfg.NoSuchOptError, cfg.TemplateSubstitutionError, RecursionError):
        raise ConfigError(f"{name}: a $ refers to another option; write $$ for the sign") from None
    except cfg.Error as error:
        problem = " ".join(str(error).rpartition("is not valid: ")[2].split())
        raise ConfigError(f"{name}: {'it is not valid' if option.secret else problem}") from None
    except versionutils.DeprecatedConfig:
        raise ConfigError(f"{name} or [DEFAULT] fatal_deprecations: it is deprecated") from None
    if value is None and option.default is not None and option.dest not in _MAY_BE_EMPTY:
        raise ConfigError(f"{name}: it has no value")


def _swallows_a_line(option: cfg.Opt, text: str, one_line: bool) -> bool:
    if isinstance(option, cfg.ListOpt | cfg.DictOpt):  # These may break their lines at commas.
        has_assignment = one_line and re.search(r"\n\w+\s*(=|:\s)", text)
        return bool(has_assignment) or any("\n" in item.strip() for item in text.split(","))
    return "\n" in text and (one_line or not isinstance(option, cfg.StrOpt))


@contextlib.contextmanager
def _own_parser(conf: cfg.ConfigOpts) -> Iterator[None]:
    """oslo.config has no hook for how a file is decoded, so its reader is swapped for a while."""
    files: list[sources.ConfigFile] = []

    def parse(parser: cfg.ConfigParser) -> None:
        _parse(parser)
        files.append(sources.ConfigFile(parser.filename, parser.sections))

    original = cfg.ConfigParser.parse
    cfg.ConfigParser.parse = parse  # type: ignore[method-assign, assignment]
    # oslo.config would exit on a wrong `debug` without naming the file, so we check it ourselves.
    vars(conf)["_validate_cli_options"] = lambda namespace: None
    try:
        yield
    finally:
        cfg.ConfigParser.parse = original  # type: ignore[method-assign]
        del vars(conf)["_validate_cli_options"]
        sources.remember(conf, files)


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
