from tests.docs_examples import DOCS, commands, statements
from tests.support import train


def test_the_examples_of_the_manual_run(kg, cli, tmp_path, monkeypatch):
    kg.load(DOCS.parent / "examples" / "countries.ttl")
    train(kg)
    monkeypatch.chdir(tmp_path)
    assert len(statements("queries.md")) > 10
    for statement in statements("queries.md"):
        assert kg.cypher(statement), statement
    for arguments in commands("queries.md"):
        assert cli(*arguments).stdout, arguments
    assert "Why Portuguese?" in (tmp_path / "why.html").read_text(encoding="utf-8")
