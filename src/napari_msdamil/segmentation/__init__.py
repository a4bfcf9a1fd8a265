"""Tumor and stroma."""
