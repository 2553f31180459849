"""The oslo libraries' options: registering them, and fitting neutron-server's values to us."""

import os
import tempfile
from collections.abc import Sequence

from oslo_concurrency import lockutils
from oslo_concurrency import opts as concurrency_options
from oslo_config import cfg
from oslo_db import options as database_options
from oslo_log import _options as log_options
from oslo_log import log, versionutils
from oslo_messaging import opts as messaging_options

from . import releases
from .options import DEFAULT_CONNECTION, list_opts, set_library_defaults

Groups = Sequence[tuple[str | None, Sequence[cfg.Opt]]]

_RABBIT = "oslo_messaging_rabbit"


def register_options(conf: cfg.ConfigOpts) -> tuple[Groups, Groups]:
    """Returns the options of logging, and all the others, ours among them.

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
    # Without a limit, the broker pushes all that gathered while we were down into our memory.
    conf.set_default("rabbit_qos_prefetch_count", 1000, _RABBIT)
    return log_options.list_opts(), groups


def fit_to_this_process(conf: cfg.ConfigOpts) -> None:
    """Replace what a shared neutron.conf says about neutron-server's own processes."""
    releases.keep_heartbeats_in_our_threads(conf)
    # The queue manager names reply queues after this. Two of one name take each other's replies.
    conf.set_override("processname", f"{conf.prog}.{conf.host}", _RABBIT)
    # It also takes a file lock, and Neutron's folder is read-only in the unit's sandbox.
    lock_path = conf.oslo_concurrency.lock_path
    if not (lock_path and os.access(lock_path, os.W_OK | os.X_OK)):
        lock_path = tempfile.gettempdir()
        conf.set_override("lock_path", lock_path, "oslo_concurrency")
    lockutils.set_defaults(lock_path)  # It reads only cfg.CONF, which `conf` need not be.


def fit_to_a_command(conf: cfg.ConfigOpts) -> None:
    """Several commands may run at once, and the queue manager would give them one reply queue."""
    conf.set_override("use_queue_manager", False, _RABBIT)
