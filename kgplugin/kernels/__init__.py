"""Relational message passing."""
