"""One network on each server: what the server holds, the changes it needs, and their writer."""
