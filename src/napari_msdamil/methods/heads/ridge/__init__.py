"""The head `ridge`: a ridge regression for each scale, and a few weights that pool its evidence."""
