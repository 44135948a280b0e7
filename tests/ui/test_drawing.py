from itertools import combinations
from xml.etree import ElementTree

from hypothesis import given, settings
from hypothesis import strategies as st

from kgplugin.ui.drawing import Edge, Vertex, draw
from kgplugin.ui.layout import columns_by_distance

TEXT = st.text("aW 東<>&'\"", max_size=80)
EDGES = st.lists(st.tuples(st.integers(0, 7), TEXT, st.integers(0, 7)), max_size=14)


@settings(max_examples=25)
@given(st.lists(TEXT, min_size=8, max_size=8), EDGES)
def test_nothing_overlaps_or_sticks_out_and_names_stay_text(names, triples):
    vertices, edges = (
        dict(enumerate(map(Vertex, names))),
        [Edge(*triple, values={"x": triple[1]}) for triple in triples],
    )
    columns = columns_by_distance(vertices, ((edge.source, edge.target) for edge in edges))
    svg = ElementTree.fromstring(draw(vertices, edges, columns, "A graph"))
    assert [title.text or "" for title in svg.iter("title")] == [label for _, label, _ in triples] + names
    boxes = [[float(rect.get(name)) for name in ("x", "y", "width", "height")] for rect in svg.iter("rect")]
    for x, y, width, height in boxes:
        assert 0 <= x <= x + width <= float(svg.get("width")) and 0 <= y <= y + height <= float(svg.get("height"))
    for first, second in combinations(boxes, 2):
        assert any(a[at] + a[at + 2] <= b[at] for a, b in ((first, second), (second, first)) for at in (0, 1))


def test_an_arrow_points_at_its_target():
    def points_right(source, target):
        svg = draw({0: Vertex("a"), 1: Vertex("b")}, [Edge(source, "R", target)], {0: 0, 1: 1}, "")
        # From the tip, the head's base lies back along the edge.
        return "l-" in ElementTree.fromstring(svg).find(".//path[@class='arrow']").get("d")

    assert (points_right(0, 1), points_right(1, 0)) == (True, False)
