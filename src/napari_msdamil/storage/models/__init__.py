"""A model and its folder."""
