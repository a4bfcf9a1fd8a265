"""Checking maps against IHC."""
