"""Keeping the records of any driver in step with Neutron."""
