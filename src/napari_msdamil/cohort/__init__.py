"""Table to cases, and splits by patient."""
