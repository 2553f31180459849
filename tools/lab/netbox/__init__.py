"""A real NetBox."""
