"""The message bus: what neutron-server tells us, and what we ask of it."""
