"""The manual's examples run."""

from pathlib import Path

from tests.docs_examples import blocks, statements
from tests.support import train


def test_your_graph(kg):
    for statement in statements("your-graph.md"):
        kg.cypher(statement)
    names = {}
    exec(blocks("your-graph.md", "python")[0], names)
    assert names["tensors"].triples.shape == (5, 3)
    assert [row["name"] for row in kg.graph.list()] == ["cast", "dramas", "rich"]


def test_completion(kg):
    kg.load(Path(__file__).parents[1] / "examples" / "countries.ttl")
    train(kg, minutes=0.03)
    for statement in statements("completion.md"):
        assert kg.cypher(statement), statement
