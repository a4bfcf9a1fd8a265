"""What a model learnt across a cohort: its patterns, similar patches, and tissue to ignore."""
