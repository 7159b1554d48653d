"""One module for each kind of figure. Its `plots` gives the figures that the data supports, undrawn."""
