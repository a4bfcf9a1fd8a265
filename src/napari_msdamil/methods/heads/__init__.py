"""Heads: what preset fast fits to frozen features."""
