"""What `/v2.0/lsns` and `/v2.0/lsn-port-reports` report. Nothing here writes."""
