import pytest

from kgplugin.errors import InputError
from kgplugin.inference import columns
from tests.support import create_towns, towns_with_model, train

CITIZENS = "MATCH (:Country {name: $country})<-[:CITIZEN_OF]-(person) RETURN person"


def names(rows, known=None):
    return [row["node"].get("key") or row["node"]["name"] for row in rows if known in (None, row["known"])]


@pytest.fixture
def movies(kg, cases):
    kg.cypher((cases / "19_property_graph.cypher").read_text())
    train(kg, minutes=0.01)
    return kg


def test_hidden_answers_follow_the_stored_ones(kg_either):
    kg = kg_either
    hidden = {person for person, country in towns_with_model(kg) if country == "c1"}
    stored = {row["person"]["name"] for row in kg.cypher(CITIZENS, country="c1")}
    rows = kg.query(CITIZENS, params={"country": "c1"}, top_k=len(hidden))
    assert set(names(rows[: len(stored)], known=True)) == stored
    assert set(names(rows[len(stored) :], known=False)) == hidden

    [counted] = kg.count(CITIZENS, params={"country": "c1"})
    assert counted["known"] == len(stored) < counted["estimated"] < len(stored) + 2 * len(hidden)

    answer, *rest = kg.explain(CITIZENS, None, params={"country": "c1"})
    assert (names([answer]), answer["score"]) == (names(rows, known=False)[:1], rows[len(stored)]["score"])
    assert (rest[0]["source"], rest[0]["target"]["name"], rest[0]["known"]) == (answer["node"], "c1", False)


def test_on_a_large_graph_a_row_is_scored_on_a_sample(kg_bolt, monkeypatch):
    kg = kg_bolt
    hidden = {person for person, country in towns_with_model(kg) if country == "c1"}
    whole = kg.query(CITIZENS, params={"country": "c1"}, top_k=len(hidden))
    monkeypatch.setattr(columns, "MAX_DENSE", 0)
    rows = kg.query(CITIZENS, params={"country": "c1"}, top_k=len(hidden))
    assert names(rows, known=True) == names(whole, known=True)
    assert len(hidden & set(names(rows, known=False))) > len(hidden) / 2
    assert names(kg.predict(min(hidden), "CITIZEN_OF", top_k=1)) == ["c1"]


def test_options_and_limits_shape_the_rows(kg):
    create_towns(kg, people=48)
    train(kg, minutes=0.01)

    def ask(suffix="", **config):
        return kg.query(CITIZENS + suffix, params={"country": "c1", "n": 2}, **config)

    stored, guessed = names(ask(), known=True), names(ask(), known=False)
    assert len(guessed) == 10
    assert all(name.startswith("p") for name in guessed)
    assert names(ask(top_k=0)) == stored
    assert names(ask(top_k=1)) == stored + guessed[:1]
    assert names(ask(include_known=False)) == guessed
    assert names(ask(" LIMIT $n")) == stored[:2]
    assert names(ask(f" LIMIT {len(stored) + 1}")) == stored + guessed[:1]
    assert names(ask(" LIMIT 3", include_known=False)) == guessed[:3]
    assert names(ask(min_score=1)) == stored
    assert not all(name.startswith("p") for name in names(ask(any_label=True, top_k=100)))
    for logic in "goedel", "lukasiewicz":
        assert names(ask(logic=logic), known=True) == stored

    items = [{"country": f"c{number}"} for number in (0, 1, 9, 0)]
    rows = kg.query.batch(CITIZENS, items, top_k=3)
    for index in 0, 1, 3:
        alone = kg.query(CITIZENS, params=items[index], top_k=3)
        assert names(row for row in rows if row["index"] == index) == names(alone)
    [lost] = (row for row in rows if row["index"] == 2)
    assert (lost["node"], lost["item"]) == (None, items[2])
    assert "matches no node" in lost["notice"]
    mixed = kg.query.batch([CITIZENS, "MATCH (t:Town) RETURN t"], [], params={"country": "c1"}, top_k=0)
    assert [row["index"] for row in mixed] == [0] * len(stored) + [1] * 12
    with pytest.raises(InputError, match=r"Query 1 of the batch.*\$country"):
        kg.query.batch(CITIZENS, [items[0], {}])


def test_a_property_graph_needs_no_set_up(movies):
    kg = movies
    assert names(kg.predict("p1", "ACTED_IN")) == ["m2"]
    rows = kg.cypher(
        "MATCH (p {key: 'p1'}) CALL kg.predict(p, 'ACTED_IN', {includeKnown: true}) YIELD node, known RETURN *"
    )
    assert [(row["node"]["key"], row["known"]) for row in rows] == [("m1", True), ("m2", False)]
    assert set(names(kg.predict("Second", "ACTED_IN", direction="IN"))) == {"p1", "p2"}
    assert names(kg.predict("m2", "ACTED_IN", direction="IN", labels=["Director"])) == ["p2"]

    for unwanted in (
        "MATCH (p) WHERE NOT (p)-[:ACTED_IN]->({key: 'm2'})",
        "MATCH (m {key: 'm2'}) WHERE NOT (p)-[:ACTED_IN]->(m)",
        "WITH DISTINCT p WHERE NOT EXISTS { (p)-[:ACTED_IN]->(m:Movie) WHERE m.title = 'Second' }",
    ):
        rows = kg.query(f"MATCH (p)-[:ACTED_IN]->()-[:`IN GENRE`]->(:Genre {{name: 'Drama'}}) {unwanted} RETURN p;")
        assert (names(rows, known=True), names(rows, known=False)) == (["p1"], ["p2"])
    first, second = "(p)-[:DIRECTED]->({key: 'm2'})", "(p)-[:ACTED_IN]->({key: 'm2'})"
    neither = (f"NOT EXISTS {{ (p) WHERE {first} OR {second} }}", f"NOT {first} AND NOT {second}")
    left, right = (kg.query(f"MATCH (p)-[:ACTED_IN]->(:Movie) WHERE {text} RETURN p") for text in neither)
    assert [row["score"] for row in left] == pytest.approx([row["score"] for row in right])
    either = "MATCH (a {key: 'p1'}), (b {key: 'm2'}), (x) WHERE (a)-[:FOLLOWS]->(x) OR (b)<-[:ACTED_IN]-(x) RETURN x"
    assert names(kg.query(either, top_k=0)) == ["p2", "p3"]


def test_a_node_without_evidence_gets_no_guesses_and_says_why(movies, cli):
    pattern = "MATCH ({key: 'p4'})-[:ACTED_IN]->(m) RETURN m"
    assert movies.predict("p4", "ACTED_IN") == movies.query(pattern) == []
    assert "no evidence" in movies.query(pattern).notice
    for call in "CALL kg.predict('p4', 'ACTED_IN')", "CALL kg.query($pattern)":
        assert movies.cypher(f"{call} YIELD node, score RETURN *", pattern=pattern) == []
        [row] = movies.cypher(f"{call} YIELD node, notice RETURN *", pattern=pattern)
        assert row["node"] is None and "has no edges" in row["notice"]
    with pytest.raises(InputError, match="'p4' has no edges"):
        movies.predict("p4", "ACTED_IN", strict=True)
    assert "no evidence" in cli("predict", "p4", "ACTED_IN").stderr
    assert "no evidence" in cli("query", pattern).stderr
    assert "Check the direction" in cli("predict", "m1", "ACTED_IN").stderr

    movies.cypher("MATCH (p {key: 'p3'}) DETACH DELETE p")
    movies.cypher("MATCH (m {key: 'm1'}) CREATE (:Person {key: 'p5'})-[:ACTED_IN]->(m)")
    assert movies.predict("p5", "ACTED_IN") == []
    assert "unknown to the model" in cli("predict", "p5", "ACTED_IN").stderr
    movies.cypher("MATCH (p {key: 'p1'}), (m {key: 'm1'}) CREATE (p)-[:LIKES]->(m)")
    assert "LIKES is unknown to the model" in movies.query("MATCH ()-[:LIKES]->(m) RETURN m")[0]["notice"]


def test_bad_input_is_named(movies):
    kg, acted = movies, "-[:ACTED_IN]->(m) RETURN m"
    for call, words in (
        (lambda: kg.predict("p9", "ACTED_IN"), "Unknown node 'p9'"),
        (lambda: kg.predict("Sam", "ACTED_IN"), "'Sam' names 2 nodes.*p1, p2"),
        (lambda: kg.predict(None, "ACTED_IN"), "not null"),
        (lambda: kg.predict("p1", "ACTS_IN"), "Did you mean 'ACTED_IN'"),
        (lambda: kg.predict("p1", "ACTED_IN", labels=["Movi"]), "Did you mean 'Movie'"),
        (lambda: kg.predict("p1", "ACTED_IN", direction="UP"), "direction"),
        (lambda: kg.predict("p1", "ACTED_IN", qualifiers={"roles": "Pilot"}), "cannot use qualifiers"),
        (lambda: kg.query(f"MATCH (p){acted}", topk=1), "Did you mean 'topK'"),
        (lambda: kg.query(f"MATCH (p){acted}", top_k=-1), "topK"),
        (lambda: kg.query(f"MATCH (p){acted}", model="other"), "Unknown model 'other'"),
        (lambda: kg.query(f"MATCH (p){acted}", weigh_by_confidence=True), "no confidences"),
        (lambda: kg.query(f"MATCH (:Persn){acted}"), "column 9 .*Did you mean 'Person'"),
        (lambda: kg.query(f"MATCH ({{name: $who}}){acted}", params={"who": "Kim"}), "matches no node.*'Kim'"),
        (lambda: kg.query(f"MATCH ({{nmae: 'Sam'}}){acted}"), "matches no node.*Did you mean 'name'"),
        (lambda: kg.count(f"MATCH ({{name: 'Kim'}}){acted}"), "matches no node"),
        (lambda: kg.query(f"MATCH ({{name: $who}}){acted}", params={"whom": 1}), r"\$who has no value"),
        (lambda: kg.query(f"MATCH (p WHERE nope(p.name)){acted}"), "column 16 .*Unknown function 'nope'"),
        (lambda: kg.query(f"MATCH (p WHERE q.name = 'Sam'){acted}"), "`q` not defined"),
        (lambda: kg.query("MATCH (p)-[:ACTED_IN {roles: ['Pilot']}]->(m) RETURN p"), "cannot use qualifiers"),
    ):
        with pytest.raises(InputError, match=words):
            call()
    rows = kg.query("MATCH (m:Movie) WHERE NOT (m)<-[:ACTED_IN]-({name: 'Kim'}) RETURN m")
    assert names(rows) == ["m1", "m2"]
    assert "matches no node" in rows[0]["notice"]


def test_answers_follow_committed_changes_and_ignore_predictions(movies):
    kg, pattern = movies, "MATCH (:Person {name: $name})-[:ACTED_IN]->(m) RETURN m"

    def known(name):
        return names(kg.query(pattern, params={"name": name}), known=True)

    assert known("Lee") == ["m1", "m2"]
    kg.cypher("MATCH (a {key: 'p1'}), (b {key: 'p3'}) SET a.name = 'Lee', b.name = $name", name="') DETACH DELETE m //")
    assert (known("Lee"), known("') DETACH DELETE m //")) == (["m1"], ["m1", "m2"])

    kg.query.write(pattern, "p1", "ACTED_IN", params={"name": "Lee"})
    assert names(kg.query("MATCH ({key: 'p1'})-->(m:Movie) RETURN m"), known=True) == ["m1"]
    kg.cypher("MATCH ()-[p:PREDICTED]->() CALL kg.reject(p) YIELD verdict RETURN verdict")
    assert kg.predict("p1", "ACTED_IN") == kg.query(pattern, params={"name": "Lee"}, include_known=False) == []


def test_stored_edges_can_be_weighed_by_their_confidence(kg):
    kg.cypher(
        "CREATE (a {name: 'a'})-[:R {confidence: 0.5}]->(b {name: 'b'})-[:R {confidence: 0.4}]->({name: 'c'}), "
        "(b)-[:R {confidence: 0.0}]->({name: 'd'}), (b)-[:R {confidence: 0.8}]->({name: 'e'})"
    )
    train(kg, minutes=0.01)
    pattern = "MATCH ({name: 'a'})-[:R*2]->(x) RETURN x"
    assert [row["score"] for row in kg.query(pattern, top_k=0)] == [1, 1, 1]
    for rows, scale in (
        (kg.query(pattern, weigh_by_confidence=True), 0.5),
        (kg.predict("b", "R", weigh_by_confidence=True, include_known=True), 1),
    ):
        assert names(rows, known=True) == ["e", "c", "d"]
        assert [row["score"] / scale for row in rows[:3]] == pytest.approx([0.8, 0.4, 0])


def test_an_explanation_holds_real_relationships_for_stored_hops(movies):
    pattern = (
        "MATCH (p)-[:ACTED_IN {roles: ['Narrator']}]->(m)-[:`IN GENRE`]->(:Genre {name: 'Drama'}) "
        "WHERE NOT (p)-[:DIRECTED]->() RETURN p"
    )
    answer, first, second, absent, *candidates = movies.explain(pattern, "p1", ignore_qualifiers=True)
    assert (answer["kind"], answer["variable"], answer["known"]) == ("answer", "p", True)
    assert answer["score"] == pytest.approx(absent["score"])
    assert (first["depth"], first["variable"], first["relationship"]["roles"]) == (1, "m", ["Narrator"])
    assert (second["depth"], second["source"]["key"], second["target"]["key"]) == (2, "m1", "g1")
    assert (absent["kind"], absent["type"], absent["known"]) == ("absent", "(p)-[:DIRECTED]->()", True)
    assert names(row for row in candidates if row["variable"] == "m") == ["m1", "m2"]

    answer, hop, *_ = movies.explain("MATCH ({key: 'p1'})-[:ACTED_IN]->(m) RETURN m", "m2")
    assert (hop["known"], hop["relationship"], hop["score"]) == (False, None, pytest.approx(answer["score"]))
    answer, *rest = movies.explain(pattern, "p2", ignore_qualifiers=True)
    assert answer["score"] == 0
    assert [row["known"] for row in rest if row["kind"] == "absent"] == [False]


def test_a_wikidata_entity_can_be_given_by_its_id(kg, cases):
    kg.load(cases / "13a_wd_dump.json")
    train(kg, method="stare", minutes=0.01)
    rows = kg.predict("Q900000001", "P39", qualifiers={"P1365": "Q900000002"}, include_known=True)
    assert [row["node"]["name"] for row in rows if row["known"]] == ["Q900000030"]
