"""Metadata for Kea's networks: identities in the run-time map of each HAProxy."""
