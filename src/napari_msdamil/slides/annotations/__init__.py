"""Outlines that were drawn on a slide in QuPath, ImageScope or ASAP."""
