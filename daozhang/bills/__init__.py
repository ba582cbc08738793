"""Read the channels' daily bills."""
