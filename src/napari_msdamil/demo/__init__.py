"""The synthetic sample cohort."""
