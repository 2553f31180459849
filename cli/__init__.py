"""`neutron-nsx-manage`."""
