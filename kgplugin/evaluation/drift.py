"""How far a graph has moved since a model was trained on it."""

from collections import Counter
from typing import Any

import numpy as np

from kgplugin.catalog.record import Record
from kgplugin.graph.arrays import find_sorted
from kgplugin.graph.graph import Graph
from kgplugin.graph.merging import concatenate
from kgplugin.graph.names import index_in
from kgplugin.graph.splits import Split


def statements_by_type(graph: Graph) -> dict[str, int]:
    return dict(zip(graph.types, np.bincount(graph.type, minlength=len(graph.types)).tolist(), strict=True))


def drift(record: Record, names: Graph, split: Split | None, now: Graph) -> dict[str, Any]:
    """Exact where the model has its training facts and every node a key; otherwise from the counts of each type."""
    keyed = not (now.keys.null_count or names.keys.null_count)
    nodes = np.count_nonzero(index_in(now.keys, names.keys) < 0) if keyed else max(now.num_entities - record.nodes, 0)
    if split and keyed:
        both = concatenate([now, split.train if split.supplied else split.graph])
        new, old = (both.select(part).stored for part in np.split(np.arange(both.num_statements), [now.num_statements]))
        shared = int(np.count_nonzero(find_sorted(old.codes, new.codes) >= 0))
        added, removed = (len(new) - shared) // 2, (len(old) - shared) // 2
    else:
        before, after = Counter(record.statements_by_type), Counter(statements_by_type(now))
        added, removed = (after - before).total(), (before - after).total()
    return {
        "nodesAdded": int(nodes),
        "relationshipsAdded": int(added),
        "relationshipsRemoved": int(removed),
        "drift": float((added + removed) / max(sum(record.statements_by_type.values()), 1)),
    }
