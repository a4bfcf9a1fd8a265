"""Slides, maps and regions as napari layers."""
