"""The Certify page, a file for each section."""
