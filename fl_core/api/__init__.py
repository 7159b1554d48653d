"""What a program calls: trials, and rules and attacks outside a trial."""
