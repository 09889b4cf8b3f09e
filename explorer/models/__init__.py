"""Storable networks, bundled weights and checkpoints."""
