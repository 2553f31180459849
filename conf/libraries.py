"""Registering the oslo libraries' options, and adapting neutron-server's values to our process."""

import os
import tempfile

from oslo_concurrency import lockutils
from oslo_concurrency import opts as concurrency_options
from oslo_config import cfg
from oslo_db import options as database_options
from oslo_log import _options as log_options
from oslo_log import log, versionutils
from oslo_messaging import opts as messaging_options

from . import releases
from .options import DEFAULT_CONNECTION, list_opts, set_library_defaults
from .spellings import Groups

_RABBIT = "oslo_messaging_rabbit"


def register_options(conf: cfg.ConfigOpts) -> tuple[Groups, Groups]:
    """Register all options. Returns the logging options, and all others including ours.

    The libraries would register theirs only on first use, which is too late to check them.
    """
    log.register_options(conf)
    conf.register_opts(versionutils.deprecated_opts)
    set_library_defaults()
    groups: Groups = [
        *((group, options) for group, options in list_opts() if group != "database"),
        *database_options.list_opts(),
        # Not list_opts(), whose copies clash with the originals once a deprecated one is read.
        *messaging_options._opts,
        *concurrency_options.list_opts(),
    ]
    for group, options in groups:
        conf.register_opts(options, group)
    releases.register_messaging_groups(conf)
    conf.set_default("connection", DEFAULT_CONNECTION, "database")
    # Without a limit, the broker pushes the whole backlog from our downtime into our memory.
    conf.set_default("rabbit_qos_prefetch_count", 1000, _RABBIT)
    return log_options.list_opts(), groups


def fit_to_this_process(conf: cfg.ConfigOpts) -> None:
    """Override the settings in a shared neutron.conf that suit only neutron-server's processes."""
    releases.keep_heartbeats_in_our_threads(conf)
    # The queue manager names reply queues after `processname`. Two processes with the same name
    # would take each other's replies.
    conf.set_override("processname", f"{conf.prog}.{conf.host}", _RABBIT)
    # The queue manager also takes a file lock. Neutron's lock_path is read-only in our systemd
    # unit's sandbox.
    lock_path = conf.oslo_concurrency.lock_path
    if not (lock_path and os.access(lock_path, os.W_OK | os.X_OK)):
        lock_path = tempfile.gettempdir()
        conf.set_override("lock_path", lock_path, "oslo_concurrency")
    lockutils.set_defaults(lock_path)  # lockutils reads only cfg.CONF, and `conf` may be another.


def fit_to_a_command(conf: cfg.ConfigOpts) -> None:
    """Turn the queue manager off: it would give concurrent commands the same reply queue."""
    conf.set_override("use_queue_manager", False, _RABBIT)
