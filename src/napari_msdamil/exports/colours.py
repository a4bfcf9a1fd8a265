"""The colours and names of maps, on screen and in exports. Both heatmap scales are colour-blind safe."""

from napari_msdamil.core.maps import OTHER, STROMA, TUMOR

MASK_COLOURS = {TUMOR: "#e6382e", STROMA: "#1fa88a", OTHER: "#f2c230"}
MASK_NAMES = {TUMOR: "tumor", STROMA: "stroma", OTHER: "other tissue"}
ATTENTION_COLOURS = "viridis"
EVIDENCE_COLOURS = ("#0058c8", "#58b0f0", "#f7f7f7", "#ffb43c", "#f06400")
"""From against a class to for it. Blue and orange both stand out from eosin."""
EVIDENCE_LIMIT = 5.0
"""The log-odds at which the colours end, the same on every slide."""
