"""Patches to features: encoders, device and precision, and the cache."""
