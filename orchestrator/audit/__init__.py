"""The audit: a search for the worst attack on one defence, under a fixed protocol."""
