"""Backdoors: the attack, its triggers and deliveries, and the papers' combinations of them."""
