"""Checks the ledger against the channels' bills, and repairs it through signed queries.

`reconciler.Reconciler` checks a day or a file, and `reports.Reports` reads what was found.
Neither loads polars until a bill is read.
"""
