"""Gives the ends of edge lists the labels that were asked for."""

from functools import partial

from kgloaders.limits import MAX_NAME_CHARACTERS
from kgloaders.staging import Staging
from kgplugin.store.database import Database, quote
from kgplugin.store.loading.outcome import Outcome
from kgplugin.store.loading.transactions import commit

_NODES_AT_ONCE = 50_000
# A node that nothing else has named is named by its id, without the label that its key has.
_LABEL = """
UNWIND $keys AS key MATCH (n:Resource {{uri: key}}) WHERE NOT n:{label} SET n:{label}
WITH n WHERE n.name = left(n.uri, $longest) AND n.uri STARTS WITH $prefix
SET n.name = substring(n.name, size($prefix))"""


def write_node_labels(database: Database, staging: Staging) -> None:
    def write(label: str, keys: list[str], outcome: Outcome) -> None:
        parameters = {"keys": keys, "prefix": f"{label}:", "longest": MAX_NAME_CHARACTERS}
        database.write(_LABEL.format(label=quote(label)), parameters)

    for label in set(staging.options.end_labels.values()):
        staging.replace("labelled", "SELECT DISTINCT key FROM node_labels WHERE label = ?", label)
        for batch in staging.batches("FROM labelled", _NODES_AT_ONCE):
            commit(database, Outcome(), partial(write, label, batch["key"].to_pylist()))
