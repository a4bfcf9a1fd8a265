"""How often the product is right."""
