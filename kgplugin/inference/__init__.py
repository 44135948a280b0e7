"""From a model's scores to the probability of a link."""
