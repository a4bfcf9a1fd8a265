"""The Patterns tab, and its board over the canvas."""
