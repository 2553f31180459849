"""What every back end needs, written once."""
