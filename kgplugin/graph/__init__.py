"""The immutable graph that every model reads."""
