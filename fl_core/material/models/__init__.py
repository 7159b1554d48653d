"""Model architectures, and the flat-vector view through which they are trained."""
