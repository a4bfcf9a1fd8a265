"""Nuclei and stained area, counted on the IHC section as it was scanned."""
