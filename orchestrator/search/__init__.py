"""Searches on validation data. One engine runs them all: Optuna's, the tuning of each row, and the audit."""
