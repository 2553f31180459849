"""The entry point of `neutron-nsx-manage`."""

import sys

from ..agent import concurrency


def main() -> int:
    concurrency.silence_notices()
    # Imported late, because these imports emit the notices that were just silenced.
    from oslo_config import cfg

    from .app import ManageApp

    return ManageApp(cfg.CONF).run(sys.argv[1:])
