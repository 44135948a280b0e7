"""An explanation as one page that needs no script and no network."""

from importlib.resources import files

from markupsafe import Markup

from kgplugin.cli.explanation import Branch, Explanation, status
from kgplugin.ui.drawing import Edge, Vertex, draw
from kgplugin.ui.rendering import TEMPLATES, stylesheet


def page(pattern: str, explanation: Explanation) -> str:
    template = TEMPLATES.from_string(files(__package__).joinpath("explanation.html").read_text(encoding="utf-8"))
    return template.render(
        explanation=explanation,
        pattern=pattern.strip(),
        tree=_tree(explanation.answer),
        status=status,
        shared_style=stylesheet("drawing.css"),
    )


def _tree(answer: Branch) -> Markup:
    """Anchors stand on the left and the answer on the right. A node that the pattern meets twice is drawn twice."""
    vertices, edges, branches = {id(answer): Vertex(answer.name, answer.variable, "main")}, [], [answer]
    for parent in branches:
        branches += parent.children
        for child in parent.children:
            vertices[id(child)] = Vertex(child.name, child.variable, "absence" if child.is_absence else "plain")
            edges.append(_edge(child, parent))
    return draw(
        vertices, edges, {id(branch): -branch.row["depth"] for branch in branches}, "The best way to the answer"
    )


def _edge(child: Branch, parent: Branch) -> Edge:
    if child.is_absence:
        return Edge(id(child), "", id(parent), "negated", child.status)
    source, target = (child, parent) if child.points_to_parent else (parent, child)
    return Edge(id(source), child.row["type"], id(target), "stored" if child.row["known"] else "guessed", child.status)
