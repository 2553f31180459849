"""What each event means for its network, and which side serves that network."""
