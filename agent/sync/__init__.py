"""Work on the whole cloud: resyncs, the search for orphans, and the audit of `net-sync`."""
