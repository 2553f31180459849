"""The back end `kea`: DHCP from the operator's own Kea servers. Start with network/lsn.py."""
