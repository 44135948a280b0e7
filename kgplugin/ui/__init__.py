"""The page: a face on the verbs for people who judge predictions. Python renders it, and a few scripts move it."""
