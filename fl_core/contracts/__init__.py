"""What a piece must do, and what it is handed. Nothing here knows of any particular piece."""
