"""The Search page, a file for each section."""
