"""Execution: chunks, checkpoints, clusters and the progress bar. The algorithms know nothing of these."""
