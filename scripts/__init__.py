"""What builds the manual and repeats its experiments. None of it is installed."""
