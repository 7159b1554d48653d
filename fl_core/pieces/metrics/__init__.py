"""Figures of the model at each evaluation, beside its accuracy and its loss."""
