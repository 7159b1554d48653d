"""Attacks (honest updates in, Byzantine updates out), and who attacks in which round."""
