"""The work that a server needs between passes, across all networks."""
