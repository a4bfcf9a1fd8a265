"""How maps look, for the screen and for exports alike."""
