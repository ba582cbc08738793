"""What daozhang does, whatever the interface."""
