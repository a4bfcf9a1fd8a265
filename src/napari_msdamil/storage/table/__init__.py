"""The one table of a study."""
