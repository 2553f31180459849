"""Neutron's resources and events as plain values, and the rules about them. No I/O."""

from ..compat import keep_old_names

keep_old_names(__name__)
