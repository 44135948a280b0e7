"""How the plugin's own data is told from the user's: by names that start with `_kg`, never by `PREDICTED` alone."""

from collections.abc import Mapping
from typing import Any

BOOKKEEPING_LABEL = "_Kg"
PREFIX = "_kg"
PREDICTED = "PREDICTED"
# Every relationship that a run wrote has this property.
RUN_MARK = "_kgRun"
# What stands as `model` on the predictions that need no trained model. No model can have such a name.
DUPLICATES, VALUES = "(duplicates)", "(values)"


def is_reserved(name: str) -> bool:
    return name.startswith((PREFIX, BOOKKEEPING_LABEL))


def is_fact(variable: str) -> str:
    """A Cypher condition on a relationship between entities."""
    type_ = f"type({variable})"
    return f"NOT ({type_} STARTS WITH '{PREFIX}' OR ({type_} = '{PREDICTED}' AND {variable}.{RUN_MARK} IS NOT NULL))"


def review_id(variable: str) -> str:
    """Cypher for the id of a prediction or an accepted link, which is never reused.

    Those of version 0.1 have no `kgId`. They are given this one before they are changed or moved.
    """
    run = f"coalesce({variable}.{RUN_MARK}, {variable}.kgRun)"
    return f"coalesce({variable}.kgId, {run} + '@' + elementId({variable}))"


def prediction_id(properties: Mapping[str, Any], element_id: str) -> str:
    """As `review_id`, for a prediction that a driver has returned."""
    return properties.get("kgId") or f"{properties[RUN_MARK]}@{element_id}"
