"""Metrics of held-out patients, with their intervals."""
