"""What Neutron holds, what an LSN should serve for it, and the difference. No I/O."""

from ..compat import keep_old_names

keep_old_names(__name__)
