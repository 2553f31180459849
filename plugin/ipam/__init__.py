"""Lets neutron-server allocate through any driver that keeps our IPAM contract."""
