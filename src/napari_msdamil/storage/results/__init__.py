"""A folder of results: scores, maps, reviews and alignments."""
