"""How the plugin's own data is told from the user's: by names that start with `_kg`, never by `PREDICTED` alone."""

BOOKKEEPING_LABEL = "_Kg"
PREFIX = "_kg"
PREDICTED = "PREDICTED"
# Every relationship that a run wrote has this property.
RUN_MARK = "_kgRun"


def is_reserved(name: str) -> bool:
    return name.startswith((PREFIX, BOOKKEEPING_LABEL))


def is_fact(variable: str) -> str:
    """A Cypher condition on a relationship between entities."""
    type_ = f"type({variable})"
    return f"NOT ({type_} STARTS WITH '{PREFIX}' OR ({type_} = '{PREDICTED}' AND {variable}.{RUN_MARK} IS NOT NULL))"
