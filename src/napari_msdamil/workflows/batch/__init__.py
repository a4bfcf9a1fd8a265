"""A job for each slide or fold, here or on a cluster."""
