"""What is drawn over napari's canvas: legend, overview, outlines and linked panes."""
