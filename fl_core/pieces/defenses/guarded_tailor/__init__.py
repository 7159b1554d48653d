"""GuardedTailor (ours)."""
