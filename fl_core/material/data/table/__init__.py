"""The user's own table: bytes become a sheet of text cells, columns get a kind, and kinds become features."""
