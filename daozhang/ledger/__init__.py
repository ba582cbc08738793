"""The SQL ledger: the truth about every record."""
