"""Which methods a recipe means for a graph, and what can be refused before any work begins."""

import importlib
from collections.abc import Mapping
from typing import Any, cast

import msgspec
import numpy as np
import torch

from kgplugin.catalog.record import Recipe
from kgplugin.errors import InputError, unknown
from kgplugin.graph.graph import Graph
from kgplugin.graph.properties.sentences import check_encoder
from kgplugin.graph.tensors import choose_device
from kgplugin.memory import free_memory, require_memory
from kgplugin.models.qirl import Qirl, Rules
from kgplugin.models.registry import AUTO, METHODS, PROPERTIES, model_class
from kgplugin.options import Options, parse_options

_KEY_ADVICE = "Add a uniqueness constraint, or name the property with kg.graph.project(name, {key: ...})"


def settings_of(recipe: Recipe, method: str) -> Mapping[str, Any]:
    given = recipe.settings.get(method, {}) if recipe.method == AUTO else recipe.settings
    return {**given, "encoder": recipe.encoder} if method == PROPERTIES and recipe.encoder else given


def check_recipe(recipe: Recipe) -> None:
    """All that can be checked without the graph."""
    choose_device(recipe.device)
    importlib.import_module("torch._dynamo")  # the first optimizer would import it, on the budget's time
    for method in METHODS if recipe.method == AUTO else ():
        model_class(method)  # imported now, so that the budget does not pay for it
    if recipe.method != AUTO and recipe.members is not None:
        raise InputError(f"'members' is for method '{AUTO}' only.")
    reads_properties = PROPERTIES in ((recipe.members or [PROPERTIES]) if recipe.method == AUTO else [recipe.method])
    if (recipe.encoder or (recipe.features and recipe.features is not True)) and not reads_properties:
        raise InputError(f"'features' and 'encoder' are for method '{PROPERTIES}', alone or as a member of '{AUTO}'.")
    if recipe.encoder and not recipe.features:
        raise InputError("'encoder' has nothing to read, since 'features' is off.")
    if recipe.target == []:
        raise InputError("'target' is empty. Leave it out to train for every type.")
    if recipe.members == []:
        raise InputError("'members' is empty. Leave it out to let every suitable method take part.")
    for method in [*(recipe.members or ()), *recipe.settings] if recipe.method == AUTO else [recipe.method]:
        if recipe.method == AUTO and method not in METHODS:
            raise unknown(f"member of '{AUTO}'", method, METHODS)
        kind, given = model_class(method).Settings, settings_of(recipe, method)
        if not isinstance(given, Mapping):
            raise InputError(f"The settings of '{method}' must be a map.")
        # The graph decides the settings that have no default, so here each may be left out.
        fields = [(field.name, field.type, None) for field in msgspec.structs.fields(kind)]
        parse_options(cast(type[Options], msgspec.defstruct("Settings", fields, bases=(Options,))), given)
    if recipe.encoder:
        check_encoder(recipe.encoder)


def plan(recipe: Recipe, graph: Graph, fixed: list[str] | None = None) -> tuple[list[str], list[str]]:
    """The methods to train, and notes on those left out. A repeated training has `fixed` ones."""
    if not graph.positive.any():
        raise InputError("The graph has no relationships to learn from. Load some, or project another graph.")
    for type_ in [*(recipe.target or ()), *(recipe.completeness if isinstance(recipe.completeness, dict) else ())]:
        graph.relation(type_)
    linked = np.flatnonzero(graph.adjacency.degree)
    keyless = graph.keys.take(linked).null_count
    has_keys = keyless <= len(linked) / 2
    notes, device = [], choose_device(recipe.device)
    if named := fixed or (recipe.members if recipe.method == AUTO else [recipe.method]):
        methods = [method for method in METHODS if method in named]
        for method in methods:
            if model_class(method).needs_keys and not has_keys:
                raise InputError(
                    f"Method '{method}' keeps a vector for each node, so nodes need a key, and {keyless:,} of "
                    f"{len(linked):,} have none. {_KEY_ADVICE}; or use method '{AUTO}', which needs none."
                )
    else:
        methods = [
            method for method in METHODS if model_class(method).is_applicable(graph, settings_of(recipe, method))
        ]
        if Qirl.method in methods:  # it runs the search too
            methods.remove(Rules.method)
        if not has_keys:
            methods = [method for method in methods if not model_class(method).needs_keys]
            notes.append(f"The nodes have no key, so only methods that need none were tried. {_KEY_ADVICE} to try all.")
        if device.type == "cpu" and not recipe.steps:
            for method in [m for m in methods if model_class(m).fewest_seconds(graph) > 60 * recipe.minutes]:
                methods.remove(method)
                needed = model_class(method).fewest_seconds(graph) / 60
                notes.append(f"On a graph of this size, {method} is tried from {needed:.1f} minutes up.")
        while len(methods) > 1 and any(size > free_memory(on) for on, size in _memory(methods, graph, device).items()):
            notes.append(f"There was not enough memory to try {methods.pop()} as well.")
    if keyless and (keyed := [method for method in methods if not model_class(method).scores_later_nodes()]):
        notes.append(f"{keyless:,} nodes have no key of their own, so {', '.join(keyed)} cannot score them.")
    for on, size in _memory(methods, graph, device).items():
        require_memory(size, f"training {', '.join(methods)}", on)
    return methods, notes


def _memory(methods: list[str], graph: Graph, device: torch.device) -> dict[torch.device, int]:
    """The bytes needed on each device. Beside a GPU, the host still holds the indexes and copies of the weights."""
    sizes = {kind: kind.memory(graph) for kind in map(model_class, methods)}
    on_device = sum(size for kind, size in sizes.items() if kind.uses_device)
    return {device: on_device} | {torch.device("cpu"): sum(sizes.values())}
