"""Setting up logging from configuration files that may have been written for neutron-server."""

import logging
import os
from pathlib import Path

from oslo_config import cfg
from oslo_log import handlers, log

from .loading import PROJECT, ConfigError
from .log_escaping import escape_log_lines
from .neutron_logger import log_where_neutron_does

LOG = logging.getLogger(__name__)

_MADE_BY_SYSTEMD = ("/var/lib/neutron-lsn", "/var/log/neutron-lsn")


def require_directory(option: str, file: Path, remedy: str = "") -> None:
    if str(file.parent) not in _MADE_BY_SYSTEMD and not os.access(file.parent, os.W_OK):
        problem = f"{file.parent} does not exist, or cannot be written to"
        raise ConfigError(f"{option}: {problem}{remedy}")


def check_logging(conf: cfg.ConfigOpts) -> None:
    if conf.log_config_append:
        if not os.access(conf.log_config_append, os.R_OK):
            raise ConfigError(f"log_config_append: cannot read {conf.log_config_append}")
    elif conf.log_file or conf.log_dir:
        file = Path(conf.log_dir or "", conf.log_file or "log")
        remedy = "; leave both empty in a later file to log to the journal"
        require_directory("log_dir or log_file", file, remedy)


def set_up_logging(conf: cfg.ConfigOpts) -> None:
    check_logging(conf)
    log.set_defaults(default_log_levels=[*log.get_default_log_levels(), "alembic=WARN"])
    lacks_bindings = conf.use_journal and handlers.journal is None  # type: ignore[attr-defined]
    if lacks_bindings:
        conf.set_override("use_journal", False)
    try:
        log.setup(conf, PROJECT)
    except (OSError, ImportError, RuntimeError, TypeError, ValueError, log.LogConfigError) as error:
        raise ConfigError(f"{_likely_options(conf)}: {error}") from None
    escape_log_lines()
    if conf.log_config_append:
        log_where_neutron_does()
    elif lacks_bindings:
        LOG.info("use_journal needs systemd-python; the unit sends standard output to the journal")


def _likely_options(conf: cfg.ConfigOpts) -> str:
    if conf.log_config_append:
        return "log_config_append"
    return "log_file, log_dir, watch_log_file, syslog_log_facility or default_log_levels"
