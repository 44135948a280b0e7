"""The part of Cypher that describes a tree of hops, from text to a logical formula."""
