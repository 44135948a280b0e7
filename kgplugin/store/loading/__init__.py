"""Writes staged statements to the database."""
