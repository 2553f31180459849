"""The API requests that we refuse: what an LSN cannot serve, and what a member may not do."""
