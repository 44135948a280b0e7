"""rdflib graphs, as N-Quads."""

from pathlib import Path
from typing import Any

import pyoxigraph as ox

from kgloaders.errors import InputError


def write_graph(graph: Any, path: Path) -> None:
    """rdflib labels blank nodes at random. Canonical labels and order make equal graphs one document."""
    import rdflib
    from rdflib.graph import DATASET_DEFAULT_GRAPH_ID

    def term(node: Any) -> Any:
        if isinstance(node, rdflib.Literal):
            if node.language or not node.datatype:
                return ox.Literal(str(node), language=node.language)
            return ox.Literal(str(node), datatype=ox.NamedNode(node.datatype))
        return ox.BlankNode("b" + str(node).encode().hex()) if isinstance(node, rdflib.BNode) else ox.NamedNode(node)

    def graph_name(name: Any) -> Any:
        name = getattr(name, "identifier", name)
        default = DATASET_DEFAULT_GRAPH_ID if isinstance(graph, rdflib.Dataset) else graph.default_context.identifier
        return None if name == default else term(name)

    dataset = ox.Dataset()
    named = isinstance(graph, rdflib.ConjunctiveGraph)
    for *triple, name in graph.quads() if named else ((*triple, None) for triple in graph):
        try:
            dataset.add(ox.Quad(*map(term, triple), graph_name(name) if name is not None else None))  # type: ignore[call-arg]
        except (ValueError, TypeError) as error:
            raise InputError(
                f"The rdflib graph has an invalid triple, {' '.join(map(str, triple))[:200]}: {error}"
            ) from None
    dataset.canonicalize(ox.CanonicalizationAlgorithm.UNSTABLE)
    path.write_text("".join(sorted(f"{quad} .\n" for quad in dataset)), encoding="utf-8")
