"""One Kea server as its control socket shows it."""
