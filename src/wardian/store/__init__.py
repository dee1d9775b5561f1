"""The log, journals, blobs, leases and mail, on SQLite or PostgreSQL."""
