"""Following the settings of Neutron's logger, in our programs and inside neutron-server."""

import logging


def log_where_neutron_does() -> None:
    """Give our logger the handlers and level of `neutron`, unless it is already configured.

    OpenStack-Helm's logging.conf sends `neutron` to standard output, and drops the rest.
    """
    ours, neutrons = logging.getLogger("neutron_lsn"), logging.getLogger("neutron")
    if not (ours.handlers or ours.level):
        ours.handlers, ours.propagate = list(neutrons.handlers), neutrons.propagate
        ours.setLevel(neutrons.level)
