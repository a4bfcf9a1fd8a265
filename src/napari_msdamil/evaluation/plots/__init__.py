"""Two columns of patients as a plot and a test."""
