"""Updates, data, models and tasks. A function here takes the few values that it needs, never `Settings`."""
