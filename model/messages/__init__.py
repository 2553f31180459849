"""Parsing what neutron-server sends: resources, casts and notifications."""
