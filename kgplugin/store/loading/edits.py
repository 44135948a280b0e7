"""Turns changes to statements into writes."""

import numpy as np
import pyarrow as pa

from kgloaders.statements import Statement
from kgplugin.store.loading.outcome import Outcome
from kgplugin.store.loading.writes import Writes
from kgplugin.store.statements import Creation, creation_of


class Edits(Writes):
    def __init__(self, node_ids: dict[str, int], creations: dict[Statement, Creation], outcome: Outcome) -> None:
        """`creations` are those of the batch's statements, worked out already."""
        super().__init__(outcome)
        self.node_ids, self._creations = node_ids, creations
        self.found: set[Statement] = set()  # those of the batch that were there already
        self.annotated: list[Statement] = []  # the bare links that were there, and that it said more about

    def create_bare_links(self, links: pa.Table) -> None:
        """Links with at most a confidence. Called once."""
        if not links.num_rows:
            return
        node = self.node_ids.__getitem__
        for parameter, column, number in (
            ("starts", "subject", node),
            ("ends", "object", node),
            ("types", "predicate", self.type_number),
        ):
            encoded = links[column].combine_chunks().dictionary_encode()
            numbers = np.array(list(map(number, encoded.dictionary.to_pylist())))
            self.bare_links[parameter] = numbers[encoded.indices.to_numpy()].tolist()
        if links["confidence"].null_count < links.num_rows:
            self.bare_links["confidences"] = links["confidence"].to_pylist()

    def create(self, statement: Statement) -> None:
        creation = self._creations.get(statement) or creation_of(statement, statement.details())
        if statement.is_link:
            ends = self.node_ids[statement.subject], self.node_ids[statement.object]
            self.links.append((*ends, self.type_number(statement.predicate), *creation[1:]))
        else:
            self.statements.append(creation)

    def delete(self, id_: int, statement: Statement) -> None:
        (self.link_deletions if statement.is_link else self.node_deletions).append((id_,))
