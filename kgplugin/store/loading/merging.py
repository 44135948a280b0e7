"""The three-way merge of one node's or relationship's properties: a load changes only what its source put there."""

from collections.abc import Container

from kgplugin.store.loading.outcome import Outcome, contrast
from kgplugin.store.properties import Properties, comparable

LABEL = "_kgLabel:"  # a label merges as a property of this name


def merge_properties(
    thing: str,
    stored: Properties,
    put: Properties,
    loaded: Properties,
    outcome: Outcome,
    replace: bool = True,
    reported: Container[str] | None = None,
) -> tuple[Properties, Properties]:
    """`put` is what the source wrote before. Returns the changes, where None removes, and what it has then put there.

    Conflicts are reported for the keys in `reported`, or for all.
    """
    changes: Properties = {}
    for key in sorted(loaded.keys() | put.keys()):
        ours, base, theirs = (comparable(values.get(key)) for values in (stored, put, loaded))
        if ours == theirs:
            continue
        if ours == base and (replace or base is None):
            changes[key] = loaded.get(key)
        elif reported is None or key in reported:
            findings = outcome.differences if ours == base else outcome.conflicts
            name = f"label {key.removeprefix(LABEL)}" if key.startswith(LABEL) else key
            findings.add(f"{thing}, {name}", contrast(stored.get(key), loaded.get(key)))
    now = {key: value for key, value in put.items() if key in loaded or key in stored} | changes
    return changes, {key: value for key, value in now.items() if value is not None}


def are_equal(first: Properties, second: Properties) -> bool:
    return first.keys() == second.keys() and all(comparable(first[key]) == comparable(second[key]) for key in first)
