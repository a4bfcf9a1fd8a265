"""How much time and memory the product takes."""
