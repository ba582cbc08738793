"""Translate each channel's wire into the model's outcomes. No SQL and no Temporal."""
