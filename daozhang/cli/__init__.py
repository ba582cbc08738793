"""The daozhang command."""
