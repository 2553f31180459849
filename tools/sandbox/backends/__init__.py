"""The back ends that the sandbox can start."""
