"""The study's table, which all tabs share, and its plot."""
