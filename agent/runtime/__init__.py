"""Queues, threads and retries. Nothing here knows what the work is."""
