"""Comparing methods on the same patients."""
