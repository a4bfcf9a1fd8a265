"""Applying a model to slides."""
