"""What other programs mean by the numbers, rows and splits in their tables."""
