"""The entry point of `neutron-lsn-agent`."""

import sys
from typing import NoReturn

from . import concurrency


def main() -> NoReturn:
    try:
        model = concurrency.select()
    except ValueError as error:
        sys.exit(f"neutron-lsn-agent: {error}")
    # Not at the top: eventlet must patch the standard library before anything uses it.
    from .daemon import run

    run(sys.argv[1:], model)
