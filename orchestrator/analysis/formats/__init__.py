"""How a table is written out. Each format keeps the names that users typed as text."""
