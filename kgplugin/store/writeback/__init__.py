"""Writes a model's links, confidences and rules, and takes them back."""
