"""Ready-made sweeps, shipped as YAML files and run by name."""
