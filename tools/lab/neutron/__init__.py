"""neutron-server, real and fake, and the agents around it."""
