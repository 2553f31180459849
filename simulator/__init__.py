"""A stand-in NSX controller. It shares no code with the client, so neither its mistakes."""
