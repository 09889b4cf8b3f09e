"""The dashboard: the only code that uses Panel."""
