"""What the loaders' tests share."""

import pyoxigraph as ox

from kgloaders.options import ReadOptions
from kgloaders.read import stage
from kgloaders.staging import Staging, tuples
from kgloaders.statements import COPY, Statement

EX = "http://example.org/"
WD = "http://www.wikidata.org/entity/"
PREFIXES = f"@prefix : <{EX}> . @prefix rdf: <http://www.w3.org/1999/02/22-rdf-syntax-ns#> .\n"
REIFIES = ox.NamedNode("http://www.w3.org/1999/02/22-rdf-syntax-ns#reifies")


def staged(inputs, **options):
    """The statements and the report of reading, with no database."""
    with Staging(ReadOptions(**options)) as staging:
        stage(inputs, staging)
        report = staging.report
        assert report.read == report.stored + report.skipped.total() + report.rejected
        return [
            Statement(*row) for batch in staging.sorted_batches() for row in tuples(batch) if row[1] != COPY
        ], report


def load(kg, inputs, **options):
    summary = kg.load(inputs, **options)
    assert summary["read"] == summary["stored"] + summary["skipped"] + summary["rejected"]
    return summary


def contents(kg):
    """Everything in the database, whatever its internal ids and the names of its sources."""
    nodes = kg.cypher("MATCH (n:!_KgSource) RETURN labels(n) AS labels, properties(n) AS properties")
    links = kg.cypher("MATCH (a)-[r]->(b) RETURN a.uri AS a, type(r) AS type, b.uri AS b, properties(r) AS properties")
    return sorted(repr((sorted(row["labels"]), sorted(row["properties"].items()))) for row in nodes) + sorted(
        repr((row["a"], row["type"], row["b"], sorted(row["properties"].items()))) for row in links
    )


def clear(kg):
    kg.cypher("MATCH (n) DETACH DELETE n")


def column(kg, query, **parameters):
    return [next(iter(row.values())) for row in kg.cypher(query, **parameters)]


def exported(kg, folder, **options):
    kg.export(folder / "export.nq", **options)
    return list(ox.parse(path=folder / "export.nq", lenient=True))


def canonical(quads):
    """Equal for isomorphic datasets."""
    dataset = ox.Dataset(quads)
    dataset.canonicalize(ox.CanonicalizationAlgorithm.UNSTABLE)
    return sorted(map(str, dataset))


def as_in_2021(quads):
    """The parser gives each `<< s p o >>` a reifier of its own, but in 2021 equal ones were one term."""
    quads = list(quads)
    quoted = {quad.subject: quad.object for quad in quads if quad.predicate == REIFIES}
    nodes = {}

    def merge(term):
        if isinstance(term, ox.Triple):
            return ox.Triple(*map(merge, term))
        return nodes.setdefault(merge(quoted[term]), term) if term in quoted else term

    return [ox.Quad(*map(merge, quad)) for quad in quads]
