"""What a study keeps: the record in SQLite or PostgreSQL, and its artifacts on disk or S3."""
