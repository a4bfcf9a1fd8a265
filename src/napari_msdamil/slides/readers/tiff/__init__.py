"""Aperio, OME and generic TIFF."""
