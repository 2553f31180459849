"""The reference driver, `lsn_sql`."""
