"""Cypher patterns as postfix programs over fuzzy sets."""
