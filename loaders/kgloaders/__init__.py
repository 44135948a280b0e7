"""Reads files into Arrow batches of statements."""
