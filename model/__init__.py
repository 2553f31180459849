"""What Neutron holds, what an LSN should serve for it, and the difference. No I/O."""
