"""Where patches come from: a slide's pixels, or another program's features."""
