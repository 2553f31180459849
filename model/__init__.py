"""Neutron's resources and events as plain values, and the rules about them. No I/O."""
