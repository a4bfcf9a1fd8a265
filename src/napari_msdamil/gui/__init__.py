"""The napari reader, layers and widgets."""
