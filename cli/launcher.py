"""The entry point of `neutron-nsx-manage`."""

import sys

from ..agent import concurrency


def main() -> int:
    concurrency.silence_notices()
    # Not at the top: the notices come with the imports.
    from oslo_config import cfg

    from .app import ManageApp

    return ManageApp(cfg.CONF).run(sys.argv[1:])
