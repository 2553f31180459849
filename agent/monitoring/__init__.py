"""What the agent shows of itself: metrics, health, and signs of life for systemd."""
