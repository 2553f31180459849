"""The choice between eventlet and native threads. All other code just uses `threading`."""

import os
import warnings

VARIABLE = "NEUTRON_LSN_CONCURRENCY"


def select() -> str:
    """Call this before anything else is imported. Raises ValueError for an unknown choice."""
    choice = os.environ.get(VARIABLE, "").strip().lower() or "eventlet"
    if choice not in ("eventlet", "threading"):
        raise ValueError(f"{VARIABLE}: {choice!r} is neither eventlet nor threading")
    silence_notices()
    if choice == "eventlet":
        # psycopg's default wait is in C, where it would stall every green thread.
        os.environ.setdefault("PSYCOPG_WAIT_FUNC", "wait_select")
        import eventlet

        eventlet.monkey_patch()
    return choice


def silence_notices() -> None:
    """Hide the warnings that oslo's import of eventlet prints. No operator can act on them."""
    warnings.filterwarnings("ignore", message=r"(?is).*eventlet")
    warnings.filterwarnings("ignore", module=r"dns\.|openstack\.")
