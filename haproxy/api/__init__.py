"""One proxy as its admin socket shows it."""
