"""File to pixels: a slide, its pyramid and its readers."""
