"""Patterns of tissue in a cohort's features, and rules that recognise tissue to ignore."""
