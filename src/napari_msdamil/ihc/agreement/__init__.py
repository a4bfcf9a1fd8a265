"""How a map of the H&E agrees with the marker."""
