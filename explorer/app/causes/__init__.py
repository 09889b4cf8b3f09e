"""The Causes page, a file for each section."""
