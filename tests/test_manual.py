"""The manual's examples run."""

from pathlib import Path

from kgplugin.cli.reference import reference
from tests.docs_examples import DOCS, blocks, commands, statements
from tests.support import train


def test_the_reference_is_current():
    assert (DOCS / "reference.md").read_text() == reference(), (
        "run: python -m kgplugin.cli.reference > docs/reference.md"
    )


def test_your_graph(kg):
    for statement in statements("your-graph.md"):
        kg.cypher(statement)
    names = {}
    exec(blocks("your-graph.md", "python")[0], names)
    assert names["tensors"].triples.shape == (5, 3)
    assert [row["name"] for row in kg.graph.list()] == ["cast", "dramas", "rich"]


def test_properties(kg):
    *_, [guess] = (kg.cypher(statement) for statement in statements("properties.md"))
    assert guess["node.key"] == "Horror"


def test_the_readme(kg, cli, monkeypatch):
    monkeypatch.chdir(DOCS.parent)
    for arguments in commands("../README.md"):
        cli(*arguments, *(["--minutes", 0.05, "--steps", 30] if arguments[0] == "train" else []))
    for statement in statements("../README.md"):
        assert kg.cypher(statement), statement
    exec(blocks("../README.md", "python")[0], {})


def test_completion(kg):
    kg.load(Path(__file__).parents[1] / "examples" / "countries.ttl")
    train(kg, minutes=0.03)
    for statement in statements("completion.md"):
        assert kg.cypher(statement), statement
