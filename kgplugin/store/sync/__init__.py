"""Keeps projections of the database in memory, as graphs."""
