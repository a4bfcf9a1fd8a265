"""From a file of weights to a network that gives one vector for a patch."""
