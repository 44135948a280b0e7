"""An explanation as one page that needs no script and no network. Every name is escaped."""

from html import escape
from importlib.resources import files
from string import Template

from kgplugin.cli.explanation import Branch, Explanation, status
from kgplugin.client.values import name_of
from kgplugin.store.database import Row


def page(pattern: str, explanation: Explanation) -> str:
    answer = explanation.answer
    return Template(files(__package__).joinpath("explanation.html").read_text(encoding="utf-8")).substitute(
        name=escape(answer.name),
        status=escape(answer.status),
        notice=escape(answer.row["notice"] or ""),
        pattern=escape(pattern.strip()),
        tree=_subtree(answer),
        reasons="".join(map(_reasons, explanation.guesses())),
        candidates="".join(_candidates(variable, rows) for variable, rows in explanation.candidates.items()),
    )


def _kind(row: Row) -> str:
    return "stored" if row["known"] else "guessed"


def _subtree(branch: Branch) -> str:
    """Anchors stand on the left and the answer on the right."""
    children = "".join(f"<li>{_subtree(child)}{_edge(child)}</li>" for child in branch.children)
    style = "absence" if branch.is_absence else f"answer {_kind(branch.row)}" if not branch.row["depth"] else ""
    node = f'<div class="node {style}"><small>{escape(branch.variable)}</small>{escape(branch.name)}</div>'
    return f"<ul>{children}</ul>{node}" if children else node


def _edge(branch: Branch) -> str:
    if branch.is_absence:
        style, type_ = "negated", ""
    else:
        style, type_ = f"{_kind(branch.row)} {'right' if branch.points_to_parent else 'left'}", branch.row["type"]
    return f'<div class="edge {style}"><b>{escape(type_)}</b><i></i><small>{escape(branch.status)}</small></div>'


def _reasons(guess: Branch) -> str:
    row, lines = guess.row, "".join(f"<li>{escape(reason)}</li>" for reason in guess.reasons)
    link = f"({name_of(row['source'])})-[:{row['type']}]->({name_of(row['target'])})"
    return f"<section><h3>{escape(link)}: {guess.status}</h3><ul>{lines}</ul></section>"


def _candidates(variable: str, rows: list[Row]) -> str:
    lines = "".join(
        f'<tr class="{_kind(row)}"><td>{escape(name_of(row["node"]))}</td>'
        f'<td><span class="bar"><span style="width:{row["score"]:.0%}"></span></span></td><td>{status(row)}</td></tr>'
        for row in rows
    )
    return f"<section><h3>{escape(variable)}</h3><table>{lines}</table></section>"
