"""Texts and pictures as the vectors of a frozen pretrained encoder."""
