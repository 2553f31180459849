"""What Neutron holds, as the agent last heard or read it, with one record for each network."""
