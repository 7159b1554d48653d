"""One module for each kind of figure. Its `sketches` yields the figures that the data supports, undrawn."""
