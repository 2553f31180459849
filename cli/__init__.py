"""The `neutron-nsx-manage` command line."""

from ..compat import keep_old_names

keep_old_names(__name__)
