"""What only `check` and `ipam-sync` ask of NetBox, and the set-up of our fields."""
