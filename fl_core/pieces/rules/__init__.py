"""Rules that need only the updates: a stack in, one update out."""
