"""Audits side by side. Nothing here imports torch or Ray."""
