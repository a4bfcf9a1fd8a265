"""Aligning an IHC section to its H&E."""
