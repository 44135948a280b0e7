"""Wikidata, as JSON and as RDF."""
