"""Training on frozen features: a ridge for each scale, then a few weights that pool its evidence."""
