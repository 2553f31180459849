"""Below the client: one controller, redirects, and the form of replies and tags."""
