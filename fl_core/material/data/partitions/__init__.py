"""Ways to share the training set among clients."""
