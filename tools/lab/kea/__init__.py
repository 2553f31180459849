"""Real Kea daemons."""
