"""Node and relationship files: neo4j-admin's, APOC's and plain tables."""
