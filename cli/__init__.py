"""The `neutron-nsx-manage` command line."""
