"""The user's own table: a file becomes columns, columns get a kind, and kinds become features."""
