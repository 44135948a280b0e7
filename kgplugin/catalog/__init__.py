"""Model files and their records."""
