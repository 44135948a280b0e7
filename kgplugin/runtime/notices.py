"""What to tell a user when a model cannot guess, or cannot use part of a question."""

from collections.abc import Iterable

import numpy as np

from kgplugin.errors import InputError
from kgplugin.graph.relations import inverse, is_backwards, type_of
from kgplugin.inference.candidates import Candidates
from kgplugin.logic.program import Hop
from kgplugin.runtime.serving import Served


def why_no_guesses(served: Served, entity: int, relation: int, any_label: bool) -> str | None:
    """The end of a sentence about an entity, if no edge of this relation can be guessed from it."""
    graph = served.snapshot.graph
    candidates = Candidates(graph)
    if not graph.adjacency.degree[entity] and not served.scorer.new[entity]:
        lacks = "no edges and none of the model's properties" if served.record.features else "no edges"
        return f"has {lacks}, so there is no evidence to guess from."
    if not served.scorer.scorable[entity]:
        return f"is unknown to the model '{served.name}'. Train again to get guesses for it."
    if not any_label and not candidates.sources(relation)[entity]:
        end = "ends" if is_backwards(relation) else "starts"
        return (
            f"has no label at which {graph.types[type_of(relation)]} {end}. Check the direction, or set anyLabel: true."
        )
    return None


def why_not_this_link(served: Served, candidates: Candidates, source: int, relation: int, target: int) -> str:
    """For a link that scores 0."""
    for end, entity, leaving in ("source", source, relation), ("target", target, inverse(relation)):
        if reason := why_no_guesses(served, entity, leaving, candidates.any_label):
            return f"The {end} {reason}"
    if not candidates.allows(*np.array([[source], [relation], [target]]))[0]:
        return "No such edge joins a node to itself." if source == target else "The link was rejected, or is denied."
    return " ".join(unlearned(served, Hop(relation))) or "The model has no evidence for the link."


def unlearned(served: Served, hop: Hop) -> Iterable[str]:
    """A notice for the hop's type and each of its qualifiers, if they came to the graph after the training."""
    graph, type_ = served.snapshot.graph, served.snapshot.graph.types[type_of(hop.relation)]
    if not served.model.knows_type(type_):
        yield f"The type {type_} is unknown to the model '{served.name}'. Train again to get guesses for it."
    for name, value in served.predictor.unknown_qualifiers(hop.qualifiers) if hop.qualifiers else ():
        literal = value - graph.num_entities
        pair = (
            graph.qualifiers.literals[literal]
            if literal >= 0
            else f"{graph.qualifiers.names[name]}={graph.keys[value]}"
        )
        yield f"The qualifier {pair} is unknown to the model '{served.name}', so guesses ignore it. Train again."


def cannot_use_qualifiers(served: Served) -> str:
    return f"The model '{served.name}' cannot use qualifiers"


def qualifiers_refused(served: Served) -> InputError:
    return InputError(f"{cannot_use_qualifiers(served)}. Use a model that does, such as 'stare'.")


def require_confidences(served: Served) -> None:
    if served.snapshot.graph.confidence is None:
        raise InputError(
            f"The graph of the model '{served.name}' has no confidences to weigh by. "
            "Name their property with 'confidence' in kg.graph.project, and train on that graph."
        )
