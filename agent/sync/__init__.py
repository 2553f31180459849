"""Work on the whole cloud: resyncs, the search for orphans, and the work of `net-sync`."""
