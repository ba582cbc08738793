"""The vocabulary that every layer shares. It does no I/O."""
