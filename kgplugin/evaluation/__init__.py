"""How good a model is: ranking, reports and drift."""
