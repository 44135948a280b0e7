"""All that can be worked out about a batch before its transaction starts."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.compute as pc

from kgloaders.properties import entities_in
from kgloaders.staging import tuples
from kgloaders.statements import COPY, QUANTITY, Statement
from kgplugin.store.loading.batches import mask
from kgplugin.store.statements import Creation, creation_of, is_node_value


class Prepared:
    def __init__(self, table: pa.Table, rdf_type: str | None) -> None:
        self.table = table
        self.subjects: list[str] = pc.unique(table["subject"]).to_pylist()
        self.targets: list[str] = pc.unique(table["object"].filter(pc.is_null(table["datatype"]))).to_pylist()
        self.types: list[str] = pc.unique(table["predicate"]).to_pylist()
        self.has_ids = table["id"].null_count < table.num_rows or COPY in self.types
        self.has_literals = table["datatype"].null_count < table.num_rows

        # Links with at most a confidence stay columns, unless a Wikidata copy could replace them.
        copies = table["subject"].filter(pc.equal(table["predicate"], COPY)).combine_chunks()
        bare = mask(table["asserted"]) & mask(pc.not_equal(table["predicate"], rdf_type or COPY))
        bare &= ~mask(pc.is_in(table["subject"], copies))
        for column in "datatype", "graph", "id", "detail":
            bare &= mask(pc.is_null(table[column]))
        self.bare = table.filter(bare)
        self.others = statements_of(table.filter(~bare))

        details = {s: s.details() for s in self.others if s.predicate != COPY and not is_node_value(s)}
        self.creations: dict[Statement, Creation] = {s: creation_of(s, detail) for s, detail in details.items()}
        quantities = [statement.object for statement in self.others if statement.datatype == QUANTITY]
        self.keys = list(dict.fromkeys([*self.subjects, *self.targets, *entities_in(quantities, details.values())]))

    def split(self, stored: list[Statement]) -> tuple[pa.Table, list[Statement]]:
        """The bare links that are certainly new, and the statements that must be compared with the stored ones."""
        if not stored or not self.bare.num_rows:
            return self.bare, self.others
        triples = pc.binary_join_element_wise(self.bare["subject"], self.bare["predicate"], self.bare["object"], "\0")
        seen = mask(pc.is_in(triples, pa.array(["\0".join(statement[:3]) for statement in stored])))
        others = self.others + statements_of(self.bare.filter(seen))
        return self.bare.filter(~seen), sorted(others, key=lambda statement: statement.subject)


def statements_of(table: pa.Table) -> list[Statement]:
    return list(map(Statement._make, tuples(table.select(Statement._fields))))


def one_ahead[T](items: Iterator[T]) -> Generator[T, None, None]:
    """Works on the next item in a thread, while the caller waits for Neo4j with this one."""
    # The first item may need a long sort, which only the main thread can have interrupted.
    item = next(items, None)
    with ThreadPoolExecutor(1) as pool:
        while item is not None:
            coming = pool.submit(next, items, None)
            yield item
            item = coming.result()
