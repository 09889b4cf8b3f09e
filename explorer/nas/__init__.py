"""Anti-bandit architecture search (Chen et al., 2020)."""
