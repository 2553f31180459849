"""The API extension `lsn`. Neutron loads each other file of this folder by its path."""

#: The name under which Neutron's directory has our service plugin.
PLUGIN_TYPE = "LSN"
