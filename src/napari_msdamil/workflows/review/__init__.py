"""Reviewing a folder of results."""
