"""kg.match: any read query, rewritten so that Neo4j runs it over the stored relationships and some guessed ones."""
