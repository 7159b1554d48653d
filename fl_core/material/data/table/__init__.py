"""The user's own table: bytes become columns of text cells, columns get a kind, and kinds become features."""
