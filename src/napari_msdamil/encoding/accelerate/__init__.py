"""Faster kernels for the networks that have them."""
