"""The processes that run workflows and background loops."""
