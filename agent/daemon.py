"""The process: logging, signals, systemd and the exit status."""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from types import FrameType
from typing import NoReturn

from oslo_config import cfg
from oslo_log import log
from oslo_service import systemd

from ..conf.loading import PROJECT, ConfigError, load
from .monitoring.watchdog import Watchdog
from .service import Service

LOG = logging.getLogger(__name__)

PROGRAM = "neutron-lsn-agent"
#: The unit's TimeoutStopSec is longer.
_STOP_SECONDS = 45
_POLL_SECONDS = 0.1


class _StopSignal:
    """A plain flag: a handler may interrupt the holder of any lock, or eventlet's hub."""

    def __init__(self) -> None:
        self.received = False
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._receive)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # Log rotators send it.

    def _receive(self, number: int, frame: FrameType | None) -> None:
        self.received = True


class _Background(threading.Thread):
    """oslo.messaging waits for a broker without end, so the main thread never calls it."""

    def __init__(self, action: Callable[[], None]) -> None:
        super().__init__(daemon=True)
        self._action = action
        self.error: Exception | None = None
        self.start()

    def run(self) -> None:
        try:
            self._action()
        except Exception as error:  # noqa: BLE001 (the main thread raises it again)
            self.error = error


def run(arguments: Sequence[str], concurrency: str) -> NoReturn:
    stop = _StopSignal()
    try:
        conf = load(arguments, PROGRAM)
        _set_up_logging(conf)
        _serve(Service(conf), stop, concurrency)
    except ConfigError as error:
        print(f"{PROGRAM}: {error}", file=sys.stderr)
        _exit(1)
    _exit(0)


def _set_up_logging(conf: cfg.ConfigOpts) -> None:
    log.set_defaults(default_log_levels=[*log.get_default_log_levels(), "alembic=WARN"])
    try:
        log.setup(conf, PROJECT)
    except (OSError, log.LogConfigError) as error:
        raise ConfigError(f"log_file, log_dir or log_config_append: {error}") from None


def _serve(service: Service, stop: _StopSignal, concurrency: str) -> None:
    start = _Background(service.start)
    while start.is_alive() and not stop.received:
        start.join(_POLL_SECONDS)
    if start.error:
        raise start.error
    if start.is_alive():
        LOG.info("Stopped while waiting to start")
        return
    LOG.info("Running, on %s", concurrency)
    systemd.notify()
    watchdog = Watchdog(service.agent.makes_progress)
    while not stop.received:
        watchdog.feed_if_earned()
        time.sleep(_POLL_SECONDS)
    LOG.info("Finishing the work in hand")
    finish = _Background(service.stop)
    finish.join(_STOP_SECONDS)
    if finish.error:
        raise finish.error
    if finish.is_alive():
        LOG.warning("Some work did not finish in %d s; the next start does it", _STOP_SECONDS)
    LOG.info("Stopped")


def _exit(status: int) -> NoReturn:
    # An ordinary exit would join the threads that still wait for a broker.
    logging.shutdown()
    sys.stderr.flush()
    os._exit(status)
