"""The Python face: the verbs over Bolt."""
