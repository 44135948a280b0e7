"""What the triples about a reifier say about its statement."""

import re
from collections.abc import Iterable

from kgloaders.names import Names, local_name
from kgloaders.report import Report
from kgloaders.statements import Detail, Qualifier

_NUMBER = re.compile(r"\+?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def in_order(qualifiers: Iterable[Qualifier]) -> list[Qualifier]:
    return sorted(set(qualifiers), key=lambda qualifier: (qualifier[0], qualifier[1], qualifier[2] or ""))


def confidence_names(predicates: Names, chosen: str | None) -> set[str]:
    """The predicates that give a confidence: the one chosen by its IRI or name, else any named `confidence`."""
    if chosen == "none":
        return set()
    wanted = (chosen or "confidence").strip("<>")
    local = {name for name, iri in predicates.iris.items() if wanted in (iri, name, local_name(iri))}
    return local | {wanted}


def annotate(detail: Detail, annotations: Iterable[Qualifier], names: set[str], report: Report) -> float | None:
    """Put the annotations in `detail`, and return the confidence that they give."""
    detail.qualifiers = in_order(annotations)
    stated = [annotation for annotation in detail.qualifiers if annotation[0] in names]
    if not stated:
        return None
    valid = [float(text) for _, text, kind in stated if kind and _NUMBER.fullmatch(text) and float(text) <= 1]
    if len(valid) < len(stated):
        report.warnings["a confidence that is not a number from 0 to 1 was kept as a qualifier"] += 1
    elif len(set(valid)) > 1:
        report.warnings["a statement has several confidences; all are kept as qualifiers and the highest counts"] += 1
    elif len(valid) == 1:
        detail.confidence = stated[0]
        detail.qualifiers.remove(stated[0])
    return max(valid, default=None)
