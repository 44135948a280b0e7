"""The training loop and its budget."""
