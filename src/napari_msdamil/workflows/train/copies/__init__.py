"""Finding one slide under two patients, also if it was saved again or cropped."""
