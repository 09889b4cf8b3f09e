"""One training loop, and one small loss for each defence."""
