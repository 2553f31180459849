"""What passes between the server and LSN agents: casts, reads and ready reports."""
