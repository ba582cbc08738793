"""What evidence and commands do to a record, inside one ledger transaction. No network I/O."""
