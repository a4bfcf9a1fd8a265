"""File to pixels: readers, the pyramid, tissue, the patch grid and stain."""
