"""Properties as evidence, through the jar."""

import pytest

from kgplugin.errors import InputError
from tests.films import film_facts, film_rows

OPTIONS = {"members": ["gf-cf", "properties"], "steps": 12, "minutes": 0.3}


def test_a_new_film_gets_guesses_that_follow_its_plot(kg):
    kg.cypher("UNWIND $rows AS row CREATE (n:Film) SET n = row", rows=film_rows())
    for type_, start, end in ("WATCHED", "Viewer", "Film"), ("IN_GENRE", "Film", "Genre"):
        kg.cypher(
            f"UNWIND $pairs AS pair MERGE (a:{start} {{key: pair[0]}}) MERGE (b:{end} {{key: pair[1]}}) "
            f"CREATE (a)-[:{type_}]->(b)",
            pairs=[[head, tail] for head, own, tail in film_facts() if own == type_],
        )
    [job] = kg.call("train", "m", features=["plot", "genres"], settings={"properties": {"examples": 600}}, **OPTIONS)
    result = kg.job.wait(job["jobId"])[0]["result"]
    assert result["features"] == ["plot"]
    assert any("genres (IN_GENRE)" in note for note in result["notes"])

    kg.cypher("CREATE (:Film {key: 'new', plot: 'an outlaw robs the saloon in the canyon'}), (:Film {key: 'bare'})")
    [best] = kg.predict("new", "IN_GENRE", topK=1)
    assert (best["node"]["key"], best["score"] > 0.7) == ("g1", True)
    assert any(line.endswith("the property plot") for line in best["reasons"])
    assert "outlaw" not in str(best["reasons"])
    assert kg.score([["new", "IN_GENRE", "g1"]])[0]["score"] == pytest.approx(best["score"], abs=1e-5)
    [answer] = kg.query("MATCH (f:Film)-[:IN_GENRE]->(:Genre {key: 'g1'}) WHERE f.key = 'new' RETURN f")
    assert answer["score"] == pytest.approx(best["score"], abs=1e-4)
    [link] = kg.call("complete.stream", types=["IN_GENRE"])
    assert (link["source"]["key"], link["target"]["key"]) == ("new", "g1")
    with pytest.raises(InputError, match="no edges and none of the model's properties"):
        kg.predict("bare", "IN_GENRE", strict=True)

    kg.cypher("MATCH (n:Film {key: 'new'}) SET n.plot = 'a ghost and a curse in the cellar'")
    assert kg.predict("new", "IN_GENRE", topK=1)[0]["node"]["key"] == "g3"
    assert kg.call("model.evaluate", "m", types=["IN_GENRE"])[0]["mrr"] > 0.5
    assert b"saloon" not in kg.call("model.export", "m")[0]["bytes"]
    kg.cypher("MATCH (n:Film) REMOVE n.plot")
    assert b"plot" not in kg.call("model.export", "m")[0]["bytes"]
