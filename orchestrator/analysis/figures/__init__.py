"""One module for each kind of figure. Its `plots` yields the figures that the data supports, undrawn."""
