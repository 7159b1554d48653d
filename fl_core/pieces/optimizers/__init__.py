"""How a client takes its local steps, and how the server takes its own."""
