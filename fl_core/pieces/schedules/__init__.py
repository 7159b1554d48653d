"""What changes over the rounds: who attacks, and the learning rate."""
