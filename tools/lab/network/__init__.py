"""Namespaces, bridges, guests and their packets."""
