"""What every method shares: balls, descent, the classifier wrapper, progress and results."""
