"""One plot of two columns of a study's table."""
