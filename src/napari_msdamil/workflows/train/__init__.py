"""Training a model on a cohort."""
