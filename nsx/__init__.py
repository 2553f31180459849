"""Everything that knows the NSX (NVP 4.x) `/ws.v1` API."""
