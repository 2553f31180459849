"""The parts of a migration or a rollback: its checks, its lock, and the ports it leaves over."""
