"""Reports, figures, GeoJSON, OME-Zarr and tables, and the colours that they share with the GUI."""
