"""Finds the nodes that stand for the same thing, with no labels: blocking, comparison and a Fellegi-Sunter model."""

SAME_AS = "SAME_AS"
