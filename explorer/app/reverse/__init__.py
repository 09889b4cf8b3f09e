"""The Reverse page, a file for each section."""
