"""Access to neutron-server: its options, its database and its resources."""
