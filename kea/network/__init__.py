"""One network's DHCP on all servers. Start with lsn.py."""
