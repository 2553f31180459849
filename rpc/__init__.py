"""The message bus: events from neutron-server, and our RPC calls to it."""
