"""The cases of a study or of a folder of results, and what the user has said of each."""
