"""One network's LSN: what it should hold, the plan to get there, and the writes."""
