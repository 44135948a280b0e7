"""Predicts nodes' missing properties and labels from the nodes that have them."""
