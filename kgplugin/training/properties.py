"""Which of the nodes' properties a training may use, and what each turned out to be worth."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from kgplugin.budget import Allowance
from kgplugin.catalog.record import Recipe
from kgplugin.errors import unknown
from kgplugin.evaluation.ranking import rank_questions
from kgplugin.graph.properties.sentences import readable_texts, sentence_vectors
from kgplugin.graph.properties.table import LABELS, Properties
from kgplugin.graph.properties.values import label_column
from kgplugin.graph.splits import Split
from kgplugin.graph.statistics.restating import restating_properties
from kgplugin.graph.vocabulary import Alignment
from kgplugin.inference.ensemble import Ensemble
from kgplugin.models.registry import AUTO, PROPERTIES
from kgplugin.progress import Progress
from kgplugin.training.loop import TrainingLoop, validation_questions

_MOST_COLUMNS = 64
_MOST_QUESTIONS = 1000


def wanted_properties(recipe: Recipe) -> list[str] | None:
    """The names to read from the database; None for all."""
    if recipe.method not in (AUTO, PROPERTIES) or PROPERTIES not in (recipe.members or [PROPERTIES]):
        return []
    return None if recipe.features is True else [name for name in recipe.features or () if name != LABELS]


def with_usable_properties(split: Split, recipe: Recipe) -> tuple[Split, list[str]]:
    """With the labels as one more property, and without those that were not asked for or that restate a link."""
    graph, wanted, notes = split.graph, wanted_properties(recipe), []
    for name in wanted or ():
        if name not in graph.properties.names:
            raise unknown("node property", name, [*graph.properties.names, LABELS])
    columns = [column for column in graph.properties if wanted is None or column.name in wanted]
    if len(columns) > _MOST_COLUMNS:
        notes.append(f"Of {len(columns):,} properties, the {_MOST_COLUMNS} that most nodes have were considered.")
        columns = sorted(columns, key=lambda column: -len(column.holders))[:_MOST_COLUMNS]
    labelled = any(len(bearers) < graph.num_entities for bearers in graph.labels.values())
    if labelled and (wanted is None or (isinstance(recipe.features, list) and LABELS in recipe.features)):
        columns.append(label_column(graph.labels))
    if not columns and not graph.properties:
        return split, notes
    properties = Properties(tuple(columns))
    if restating := restating_properties(split.known.with_properties(properties)):
        listed = ", ".join(f"{name} ({type_})" for name, type_ in restating.items())
        notes.append(f"These properties were left out, since they restate a link and would give it away: {listed}.")
    return replace(split, graph=graph.with_properties(properties.select({*properties.names} - {*restating}))), notes


def encode_texts(split: Split, encoder: str, progress: Progress) -> list[str]:
    """Ahead of the training, where it can be watched and cancelled. Returns notes."""
    if not (texts := readable_texts(split.graph.properties)):
        return [f"No property holds text for the encoder '{encoder}' to read."]
    sentence_vectors(texts, encoder, progress)
    return []


def worth_notes(loops: Mapping[str, TrainingLoop], ensemble: Ensemble, allowance: Allowance) -> list[str]:
    """The validation MRR that is lost when the model is blind to one property, without training it again."""
    split, predictors = loops[PROPERTIES].split, {m: loops[m].predictor() for m in {*ensemble.members, PROPERTIES}}
    reader = predictors[PROPERTIES].property_reader
    assert reader
    questions, alignment = validation_questions(split), Alignment.identity(split.train)
    if not len(questions):
        return [f"Properties used: {', '.join(reader.titles)}."]
    blended = PROPERTIES in ensemble.members
    ensemble = ensemble if blended else Ensemble((PROPERTIES,))
    first = allowance.share(1 / (len(reader.titles) + 1))
    ranks = rank_questions(ensemble.blend(predictors, alignment), questions, _MOST_QUESTIONS, first)
    worth = {}
    for title in reader.titles:
        blind = ensemble.blend(predictors | {PROPERTIES: reader.without(title)}, alignment)
        others = rank_questions(blind, questions, len(ranks), Allowance.unlimited(allowance.budget.progress))
        worth[title] = float(np.mean(1 / ranks - 1 / others))
    listed = ", ".join(f"{title} {max(worth[title], 0):.3f}" for title in sorted(worth, key=lambda t: -worth[t]))
    if blended:
        return [f"Properties used, with the validation MRR that is lost without each: {listed}."]
    return [
        "Properties add nothing to the ranking, and serve only nodes that have no edges. "
        f"The validation MRR that they lose, when they rank alone, without each: {listed}."
    ]
