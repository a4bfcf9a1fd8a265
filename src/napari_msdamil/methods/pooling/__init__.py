"""How a slide's patches become its score."""
