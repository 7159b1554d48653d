"""The commands. Each imports what it needs when it runs, so that the light ones start quickly."""
