"""The benchmark protocol for complex queries."""
