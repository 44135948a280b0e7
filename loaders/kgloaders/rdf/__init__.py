"""RDF in all its syntaxes, with statements about statements."""
