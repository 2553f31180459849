"""Keeping our refusals out of the server's error log.

ML2 logs a traceback for whatever a mechanism driver raises, and has no way for one to decline a
request quietly. Each refusal gets one line instead.
"""

import logging

from .exceptions import Refusal

LOG = logging.getLogger(__name__)


def drop_tracebacks() -> None:
    logging.getLogger("neutron.plugins.ml2.managers").addFilter(_passes)


def _passes(record: logging.LogRecord) -> bool:
    error = record.exc_info[1] if record.exc_info else None
    if not isinstance(error, Refusal):
        return True
    if record.levelno >= logging.ERROR:
        LOG.info("Refused: %s", error)
    return False
