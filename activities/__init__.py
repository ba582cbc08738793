"""The channel calls and ledger steps that workflows run."""
