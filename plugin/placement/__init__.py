"""Which agent gets a network. `cloud` reads the facts, and `decision.place` decides."""
