"""NSX's `/ws.v1` API: its objects, dialects and replies."""
