"""Models and results, and their folders."""
