"""The results folder: Parquet tables, a manifest and checkpoints. Nothing here imports torch or Ray."""
