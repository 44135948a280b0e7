"""StarE on a real Neo4j, as a user meets it."""

import json

import pytest

import kgplugin
from kgplugin.errors import InputError
from tests.docs_examples import commands, statements
from tests.support import train, wipe

DEGREES = "bachelor", "master", "doctorate", "diploma"
PEOPLE = 96


def schools_for(degree):
    """Each town has a school for the first two degrees, and one for the others."""
    return {"s0", "s2"} if degree in DEGREES[:2] else {"s1", "s3"}


def degree_of(person, level):
    """Of a school's two degrees, the one that goes with the person's field."""
    return DEGREES[2 * level + person // 2 % 2]


@pytest.fixture(scope="class")
def studies(server):
    """Person p has studied at level p // 4 % 2, and could at the other. The first 12 people's degrees are missing."""
    with kgplugin.connect(plugin=True) as kg:
        wipe(kg)
        kg.cypher(
            "UNWIND range(0, 1) AS n CREATE (:Field {name: 'f' + n}), (town:Town {name: 't' + n}) WITH * "
            "UNWIND [2 * n, 2 * n + 1] AS s "
            "CREATE (:Degree {name: $degrees[s]}), (:School {name: 's' + s})-[:IN]->(town)",
            degrees=DEGREES,
        )
        kg.cypher(
            "UNWIND range(0, $people - 1) AS p WITH p, p / 2 % 2 AS field, p / 4 % 2 AS level "
            "MATCH (s {name: 's' + (2 * (p % 2) + level)})-[:IN]->(town), (f {name: 'f' + field}) "
            "CREATE (town)<-[:BORN_IN]-(a:Person {name: 'p' + p})-[:WORKS_IN]->(f), (a)-[:STUDIED_AT {"
            "degree: CASE WHEN p >= 12 THEN $degrees[2 * level + field] END, note: 'unused', "
            "year: date({year: 2000 + p % 3, month: 1 + p % 12}), fee: 100.5 + 900 * (p % 2) + p % 7, "
            "mode: ['day', 'night'][p % 5 / 3]}]->(s)",
            degrees=DEGREES,
            people=PEOPLE,
        )
        kg.call("graph.project", "all", qualifiers=["degree", "year", "fee", "mode"])
        yield kg, train(kg, "m", "stare", 3, steps=350, graph="all")


class TestStudies:
    @pytest.fixture
    def kg(self, studies):
        return studies[0]

    def best(self, kg, node, **config):
        return [row["node"]["name"] for row in kg.predict(node, "STUDIED_AT", model="m", **config)]

    def test_the_exported_split_keeps_the_qualifiers(self, kg, cli, tmp_path):
        cli("model", "split", "m", tmp_path)
        lines = [line for file in tmp_path.glob("*.statements") for line in file.read_text().splitlines()]
        [studied] = [line.split(",") for line in lines if line.startswith("p12,STUDIED_AT,")]
        assert dict(zip(studied[3::2], studied[4::2], strict=True))["degree"] == degree_of(12, 1)

    def test_the_summary_names_the_qualifiers(self, studies):
        assert studies[1]["qualifiers"] == ["degree", "fee", "mode", "year"]

    def test_objects_follow_the_qualifier(self, kg):
        for person in range(12, 20):
            for level in 0, 1:
                best = self.best(kg, f"p{person}", qualifiers={"degree": degree_of(person, level)}, include_known=True)
                assert best[0] in schools_for(degree_of(person, level))

    def test_subjects_follow_the_qualifier_given_as_a_node_or_a_key(self, kg):
        for row in kg.cypher("MATCH (degree:Degree) WHERE degree.name IN $names RETURN degree", names=DEGREES[:2]):
            node, key = row["degree"], row["degree"]["name"]
            people = self.best(kg, "s0", direction="IN", qualifiers={"degree": node}, top_k=5)
            assert people == self.best(kg, "s0", direction="IN", qualifiers={"degree": key}, top_k=5)
            assert sum(degree_of(int(name[1:]), 0) == key for name in people) >= 4

    def test_a_hop_matches_stored_statements_exactly_and_guesses_the_rest(self, kg):
        pattern = "MATCH (:Person {name: 'p16'})-[:STUDIED_AT {degree: $degree}]->(s)-[:IN]->() RETURN s"
        for degree, known in ("bachelor", True), ("doctorate", False):
            rows = kg.query(pattern, model="m", params={"degree": degree})
            assert rows[0]["node"]["name"] in schools_for(degree)
            assert [row["known"] for row in rows] == [known] + [False] * (len(rows) - 1)
        assert not any(row["known"] for row in kg.query(pattern, model="m", params={"degree": "master"}))

    def test_a_bucket_never_makes_an_answer_known(self, kg):
        pattern = "MATCH (:Person {name: 'p0'})-[:STUDIED_AT {fee: $fee}]->(school) RETURN school"
        known = [
            sum(row["known"] for row in kg.query(pattern, model="m", params={"fee": fee})) for fee in (100.5, 101.5)
        ]
        assert known == [1, 0]

    def test_missing_values_are_ranked_better_than_by_popularity(self, kg):
        rows = kg.cypher(
            "MATCH (p)-[r:STUDIED_AT]->(s) WHERE r.degree IS NULL "
            "CALL kg.predict.qualifier(r, 'degree', {model: 'm', topK: 1}) YIELD node, value "
            "RETURN toInteger(substring(p.name, 1)) AS p, node.name AS degree, value"
        )
        assert len(rows) == 12
        assert all(row["value"] == row["degree"] for row in rows)
        right = [row["degree"] == degree_of(row["p"], row["p"] // 4 % 2) for row in rows]
        assert sum(right) >= 7  # the most popular degree gives 4 at most

    def test_literal_values_are_their_own_qualifiers_categories(self, kg, cli):
        rows = kg.call("predict.qualifier", ["p0", "STUDIED_AT", "s0"], "fee", model="m", include_known=True)
        assert [(row["node"], row["value"], row["known"]) for row in rows] == [
            (None, "~100", True),
            (None, "~1000", False),
        ]
        printed = cli("qualifier", "p0", "STUDIED_AT", "s0", "year", "--model", "m", "--json").stdout.splitlines()
        assert {json.loads(line)["value"] for line in printed} == {"2001", "2002"}

    @pytest.mark.parametrize(
        ("statement", "name", "message"),
        [
            (["p0", "STUDIED_AT", "s0"], "degre", "Did you mean 'degree'"),
            (["p0", "STUDIED_AT", "s1"], "degree", r"No stored statement matches \(p0, STUDIED_AT, s1\)"),
            ("p0", "degree", "Expected a relationship"),
            (None, "degree", "not null"),
        ],
    )
    def test_bad_input_is_named(self, kg, statement, name, message):
        with pytest.raises(InputError, match=message):
            kg.call("predict.qualifier", statement, name, model="m")

    def test_a_model_without_qualifiers_says_so(self, kg):
        train(kg, "plain", "stare", 0.005, graph="all", settings={"qualifiers": False})
        for call in (
            lambda: kg.predict("p0", "STUDIED_AT", model="plain", qualifiers={"degree": "master"}),
            lambda: kg.query("MATCH ({name: 'p0'})-[:STUDIED_AT {degree: 'master'}]->(s) RETURN s", model="plain"),
            lambda: kg.call("predict.qualifier", ["p0", "STUDIED_AT", "s0"], "degree", model="plain"),
        ):
            with pytest.raises(InputError, match="'plain' cannot use qualifiers"):
                call()

    def test_the_manual_runs(self, kg, cli):
        for statement in statements("qualifiers.md"):
            assert kg.cypher(statement.replace("minutes: 1}", "minutes: 0.02}")), statement
        for command in commands("qualifiers.md"):
            assert "bachelor" in cli(*command).stdout
        kg.undo(kg.call("run.list")[0]["run"])

    def test_written_predictions_carry_their_qualifiers(self, kg):
        kg.complete.write(model="m", types=["STUDIED_AT"], qualifiers={"degree": "master"}, limit=10, min_confidence=0)
        links = kg.cypher("MATCH (p)-[r:PREDICTED]->(s) RETURN s.name AS school, r")
        assert [json.loads(link["r"]["qualifiers"]) for link in links] == [{"degree": "master"}] * 10
        assert {link["school"] for link in links} <= schools_for("master")
        [verdict] = kg.accept(links[0]["r"])
        assert verdict["relationship"]["degree"] == "master"

    def test_a_node_added_later_is_unknown(self, kg):
        kg.cypher(
            "MATCH (s {name: 's1'}), (p {name: 'p0'}) CREATE (:Degree {name: 'honorary'}), "
            "(:Person {name: 'a newcomer'})-[:STUDIED_AT {degree: 'master'}]->(s), "
            "(p)-[:STUDIED_AT {degree: 'honorary'}]->(s), (p)-[:STUDIED_AT {mode: 'night'}]->(s)"
        )
        assert "a newcomer" not in self.best(kg, "s0", direction="IN", top_k=1000)
        for call in (
            lambda: kg.predict("a newcomer", "STUDIED_AT", model="m", strict=True),
            lambda: kg.predict("p1", "STUDIED_AT", model="m", qualifiers={"degree": "honorary"}, strict=True),
            lambda: kg.call("predict.qualifier", ["a newcomer", "STUDIED_AT", "s1"], "year", model="m"),
        ):
            with pytest.raises(InputError, match="unknown to the model 'm'"):
                call()
        with pytest.raises(InputError, match="stated 2 times"):
            kg.call("predict.qualifier", ["p0", "STUDIED_AT", "s1"], "year", model="m")
        assert kg.call("predict.qualifier", ["p0", "STUDIED_AT", "s1"], "year", model="m", qualifiers={"mode": "night"})


def test_it_trains_on_the_asserted_statements_of_rdf_star(kg, cases):
    kg.load([cases / "02_quoted_not_asserted.ttl", cases / "03_same_triple_twice.ttl"])
    summary = train(kg, method="stare", minutes=0.005)
    assert summary["qualifiers"] == ["from", "replaces", "to"]
    assert not {"owns", "paid"} & {row["type"] for row in kg.call("model.split", "m")}
    statement = ["ada", "chairOf", "acme"]
    rows = kg.call("predict.qualifier", statement, "to", qualifiers={"from": 2010}, include_known=True)
    assert [(row["value"], row["known"]) for row in rows] == [("2015", True), ("2004", False)]


def test_it_trains_on_wikidata_without_the_deprecated_statements(kg, cases):
    kg.load(cases / "10_wd_ranks.json")
    train(kg, method="stare", minutes=0.005)
    learned = {row["target"].rpartition("/")[2] for row in kg.call("model.split", "m")}
    assert learned == {"Q900000011", "Q900000012", "Q900000015", "Q900000016"}
    kg.load(cases / "13a_wd_dump.json")
    assert train(kg, method="stare", minutes=0.005)["qualifiers"] == ["P1365", "P580"]
