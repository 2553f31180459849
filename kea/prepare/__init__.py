"""`neutron-lsn-kea-prepare`. Kea's start waits for it, so it imports only the standard library."""
