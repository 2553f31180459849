"""`neutron-nsx-manage`."""

from ..compat import keep_old_names

keep_old_names(__name__)
