"""Fetches, configures and runs the local Neo4j."""
