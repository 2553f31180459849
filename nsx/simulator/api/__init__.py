"""The paths under /ws.v1, and what each request does to the state."""
