"""The training loop, evaluation and the model catalog."""
