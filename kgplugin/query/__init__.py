"""Cypher patterns: parsing, planning, execution and grounding."""
