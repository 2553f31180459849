"""neutron-server's own tables, for deployments where we share its database."""
