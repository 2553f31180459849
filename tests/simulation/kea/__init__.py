"""The same simulation with a pair of Kea servers in place of NSX."""
