"""The entry point of `neutron-nsx-manage`."""

import sys

from ..agent import concurrency


def main() -> int:
    concurrency.silence_notices()
    from .app import ManageApp  # Not at the top: the notices come with the import.

    return ManageApp().run(sys.argv[1:])
