"""Talking to NetBox: the client, its retries, and what it remembers."""
