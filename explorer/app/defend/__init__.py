"""The Defend page, a file for each section."""
