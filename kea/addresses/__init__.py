"""Which network may use a prefix, and which guest a server may still give an address to."""
