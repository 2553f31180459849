"""Lets neutron-server allocate through any driver that implements our IPAM contract."""
