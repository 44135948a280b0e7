"""Logical queries as postfix programs, in exact and in fuzzy sets. Models train on them."""
