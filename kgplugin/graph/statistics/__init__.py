"""What a graph's shape says about its entities and relations."""
