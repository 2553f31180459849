"""NSX's resources, on top of the client: switches, services and stamps."""
