"""The address records of a subnet."""
