"""Attacks: honest updates in, Byzantine updates out."""
