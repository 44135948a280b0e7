"""Answers questions about a Neo4j graph as if the graph were complete."""
