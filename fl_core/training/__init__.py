"""One trial: its clients, server and adversary, the round that joins them, and what is recorded."""
