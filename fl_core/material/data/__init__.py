"""Data sets, how they are split among clients, and the public set."""
