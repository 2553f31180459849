"""Running the agent on a recording of bus traffic."""
