"""The process that serves the jar."""
