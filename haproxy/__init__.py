"""The metadata service on HAProxy: identities in each proxy's run-time map. Start with lsn.py."""
