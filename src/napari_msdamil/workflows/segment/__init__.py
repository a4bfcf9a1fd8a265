"""Tumor and stroma masks."""
