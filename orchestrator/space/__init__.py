"""From a search space, as people write it, to a plan of cells."""
