"""Errors, options, the registry, random streams and state. Nothing here knows of federated learning."""
