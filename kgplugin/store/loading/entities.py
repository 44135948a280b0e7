"""Finds and creates `Resource` nodes. Each id comes back beside its key, since rows have no promised order."""

from kgloaders.names import default_name
from kgplugin.store.database import Database
from kgplugin.store.loading.outcome import Outcome

_EACH = "UNWIND range(0, size($keys) - 1) AS i"
_FIND = f"{_EACH} MATCH (n:Resource {{uri: $keys[i]}}) RETURN collect([i, id(n)]) AS pairs"
_CREATE = f"{_EACH} CREATE (n:Resource {{uri: $keys[i], name: $names[i]}}) RETURN collect([i, id(n)]) AS pairs"


def find_entities(database: Database, keys: list[str]) -> dict[str, int]:
    return {keys[i]: id_ for i, id_ in database.write(_FIND, {"keys": keys})[0]["pairs"]}


def create_entities(database: Database, keys: list[str], outcome: Outcome) -> dict[str, int]:
    if not keys:
        return {}
    outcome.counts["nodesCreated"] += len(keys)
    pairs = database.write(_CREATE, {"keys": keys, "names": list(map(default_name, keys))})[0]["pairs"]
    return {keys[i]: id_ for i, id_ in pairs}
