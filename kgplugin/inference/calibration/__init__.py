"""Maps scores to probabilities, and measures how well they hold."""
