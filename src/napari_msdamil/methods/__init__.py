"""Features to predictions: attention, the adversary, bags, training and ensembles."""
