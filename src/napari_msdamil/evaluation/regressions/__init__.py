"""Regressions of what happened to patients: the calibration of a model, and what it adds to other columns."""
