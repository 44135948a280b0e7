"""Predictions that are no plain link."""

from kgplugin.ui.rendering import render

BLANK = dict.fromkeys(("low", "high", "basis", "conflict", "reasons", "evidence", "rule")) | {"confidence": 0.999}


def text_of(**columns):
    return render("link.html", "guess", link=BLANK | columns, drawing="the drawing").striptags()


def test_duplicates_stand_side_by_side_and_values_by_their_node(kg):
    [nodes] = kg.cypher(
        "CREATE (source {name: 'Oslo', n: 1, _kgKey: 'x'}), (target {name: 'oslo', n: 1, z: 2}) RETURN *"
    )
    duplicate = text_of(**nodes, type="SAME_AS", model="(duplicates)")
    assert duplicate.startswith("Oslo SAME_AS oslo >99%") and duplicate.endswith("n1=1 nameOslo≠oslo z2")

    loop = dict.fromkeys(("source", "target"), nodes["source"]) | {"model": "(values)"}
    number = text_of(**loop, type=".height", value=130, valueLow=126, valueHigh=134)
    assert number.startswith("Oslo height 130") and "from 126 to 134" in number
    assert text_of(**loop, type=":City", value=True).startswith("Oslo has the label City")
    assert "the drawing" not in duplicate + number
