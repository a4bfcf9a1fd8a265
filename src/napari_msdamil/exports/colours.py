"""The colours and names of maps, on screen and in exports.

Yellow, orange and azure stand apart from H&E, also for colour-blind eyes. Weak values are transparent.
"""

from colorsys import hsv_to_rgb

from napari_msdamil.core.maps import OTHER, STROMA, TUMOR

MASK_COLOURS = {TUMOR: "#e6382e", STROMA: "#1fa88a", OTHER: "#f2c230"}
MASK_NAMES = {TUMOR: "tumor", STROMA: "stroma", OTHER: "other tissue"}
MASK_OPACITY = 0.4
BED_COLOUR, FIELD_COLOUR = "#2060ff", "#00d0ff"
ATTENTION_COLOURS = {
    0.0: "#00b07800",
    0.4: "#00b07800",
    0.62: "#10c850b0",
    0.82: "#a0f018f0",
    1.0: "#ffff20ff",
}
"""RGBA, from the least attention to the most."""
AGAINST, FOR = "#0090ff", "#ff7a00"
EVIDENCE_COLOURS = {
    0.0: f"{AGAINST}88",
    0.25: "#20b8ff58",
    0.44: "#50d8ff00",
    0.56: "#ffe03000",
    0.72: "#ffc010d0",
    1.0: f"{FOR}ff",
}
"""RGBA, from against a class to for it."""
CONTRIBUTION_COLOURS = {
    0.0: f"{AGAINST}ff",
    0.35: "#20b8ffa0",
    0.5: "#90dca000",
    0.65: "#ffc010a0",
    1.0: f"{FOR}ff",
}
"""The same with both sides equally strong, since they are weighed against each other."""
EVIDENCE_LIMIT = 5.0
"""The log-odds at which the colours end, the same on every slide."""
PAPER_COLOURS = "turbo"
IGNORED_OPACITY = 0.6
"""Ignored tissue is covered with black."""


def pattern_colour(number: int) -> str:
    """Each hue is a golden angle from the last, so that the first patterns differ most."""
    hue = (0.14 + 0.382 * (number - 1)) % 1
    return (
        "#" + bytes(round(255 * each) for each in hsv_to_rgb(hue, 0.95, 1 - 0.2 * ((number - 1) // 8))).hex()
    )
