"""The process: logging, signals, systemd and the exit status."""

import gc
import logging
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from types import FrameType
from typing import NoReturn

from oslo_config import cfg

from ..conf import sources
from ..conf.loading import ConfigError, load, naming_the_file
from ..conf.logging_setup import set_up_logging
from ..rpc.deadline import in_background
from .monitoring import systemd
from .service import Service
from .startup import Outage

LOG = logging.getLogger(__name__)

PROGRAM = "neutron-lsn-agent"
#: The unit's TimeoutStopSec is longer.
_STOP_SECONDS = 45
_POLL_SECONDS = 0.1
#: How long a start that waits for another server may hold up the machine's boot.
_START_SECONDS = 15
#: The unit restarts after any status but this one, since only a person can correct the cause.
_MISCONFIGURED = 1
#: With Python's default, a first resync spends much of its time walking the ports read so far.
_OBJECTS_BETWEEN_COLLECTIONS = 10_000


class _StopSignal:
    """A plain flag, since a signal handler may interrupt a lock's holder, or eventlet's hub."""

    def __init__(self) -> None:
        self.received = False
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._receive)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # Log rotators send it.

    def _receive(self, number: int, frame: FrameType | None) -> None:
        self.received = True


def run(arguments: Sequence[str], concurrency: str) -> NoReturn:
    stop = _StopSignal()
    try:
        conf = load(arguments, PROGRAM, cfg.CONF)
        with naming_the_file(conf):
            set_up_logging(conf)
            if not sources.files_read(conf):
                LOG.warning("Running on defaults: %s", sources.describe_files(conf))
            _serve(Service(conf), stop, concurrency)
    except ConfigError as error:
        print(f"{PROGRAM}: {error}", file=sys.stderr)
        _exit(os.EX_TEMPFAIL if isinstance(error, Outage) else _MISCONFIGURED)
    except Exception:
        LOG.exception("The agent has crashed")
        _exit(os.EX_SOFTWARE)
    _exit(0)


def _serve(service: Service, stop: _StopSignal, concurrency: str) -> None:
    gc.freeze()  # What is loaded by now stays, and no collection need walk it again.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # oslo.messaging waits for a broker without end, so the main thread never calls it.
    start = in_background(service.start)
    watchdog = systemd.Watchdog(
        lambda limit: not start.done() or service.agent.makes_progress(limit)
    )

    def wait_while(condition: Callable[[], bool]) -> None:
        while condition() and not stop.received:
            watchdog.feed_if_progressing()
            time.sleep(_POLL_SECONDS)

    deadline = time.monotonic() + _START_SECONDS
    wait_while(lambda: not start.done() and time.monotonic() < deadline)
    if not (start.done() or stop.received):
        systemd.notify("STATUS=Waiting for the database, the back end or the broker", "READY=1")
    wait_while(lambda: not start.done())
    if not start.done():
        LOG.info("Stopped while waiting to start")
        return
    start.result()
    LOG.info("Running, on %s", concurrency)
    systemd.notify("STATUS=Running", "READY=1")
    wait_while(lambda: service.refusal is None)
    if service.refusal:
        raise service.refusal
    LOG.info("Finishing the work in hand")
    finish = in_background(service.stop)
    if futures.wait([finish], _STOP_SECONDS).done:
        finish.result()
    else:
        LOG.warning("Some work did not finish in %d s; the next start does it", _STOP_SECONDS)
    LOG.info("Stopped")


def _exit(status: int) -> NoReturn:
    # An ordinary exit would join the threads that still wait for a broker.
    logging.shutdown()
    sys.stderr.flush()
    os._exit(status)
