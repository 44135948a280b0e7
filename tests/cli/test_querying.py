import json
from html.parser import HTMLParser

from tests.support import train

NAME = "<script>alert(1)</script> & [bold]$x\x1b[31m"
PATTERN = "MATCH (p)-[:ACTED_IN]->(m)-[:`IN GENRE`]->(:Genre {key: $genre}) /* </pre><img> */ RETURN p"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.texts.append(data)


def test_the_commands_ask_and_names_stay_text(kg, cases, cli, tmp_path):
    kg.cypher((cases / "19_property_graph.cypher").read_text())
    kg.cypher("MATCH (g:Genre) SET g.name = $name", name=NAME)
    train(kg, minutes=0.01)

    rows = [json.loads(line) for line in cli("query", PATTERN, "-p", "genre=g1", "--json").stdout.splitlines()]
    assert [(row["node"]["properties"]["key"], row["known"]) for row in rows] == [
        ("p1", True),
        ("p3", True),
        ("p2", False),
    ]
    assert json.loads(cli("count", PATTERN, "-p", "genre=g1", "--json").stdout)["known"] == 2
    assert "Lee" in cli("predict", "m1", "ACTED_IN", "--direction", "in", "--include-known").stdout
    assert "line 1, column" in cli("query", "MATCH (a) SET a.x = 1", code=1).stderr

    tree = cli("explain", PATTERN, "p1", "-p", "genre=g1", "--html", tmp_path / "why.html").stdout
    assert tree.splitlines()[:3] == [
        "p = Sam  [stored]",
        "└── -[:ACTED_IN]-> m = First  [stored]",
        r"    └── -[:IN GENRE]-> <script>alert(1)</script> & [bold]$x\x1b[31m  [stored]",
    ]
    page = Page((tmp_path / "why.html").read_text(encoding="utf-8"))
    assert {NAME, PATTERN} <= set(page.texts)
    assert not page.tags & {"script", "img", "link"}
    assert not page.attributes & {"src", "href"}
