"""The driver `netbox`."""
